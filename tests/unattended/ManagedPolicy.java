import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** The documented limits of Confluent Cloud, and for topics named serverless* those of MSK Serverless. */
public class ManagedPolicy implements CreateTopicPolicy {
    public void validate(RequestMetadata topic) {
        if (topic.topic().startsWith("__")) {
            return;
        }
        Map<String, String> settings = topic.configs();
        if (Long.parseLong(settings.getOrDefault("max.message.bytes", "0")) > 8 << 20) {
            throw new PolicyViolationException("That size is over the limit");
        }
        boolean fixed = settings.containsKey("min.compaction.lag.ms")
                || settings.containsKey("unclean.leader.election.enable")
                || settings.containsKey("segment.ms");
        if (fixed && topic.topic().startsWith("serverless")) {
            throw new PolicyViolationException("That setting cannot be changed");
        }
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
