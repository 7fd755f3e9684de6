import com.fasterxml.jackson.databind.ObjectMapper;
import io.apicurio.registry.resolver.ParsedSchemaImpl;
import io.apicurio.registry.resolver.SchemaLookupResult;
import io.apicurio.registry.resolver.SchemaParser;
import io.apicurio.registry.resolver.SchemaResolver;
import io.apicurio.registry.resolver.data.Record;
import io.apicurio.registry.resolver.strategy.ArtifactReference;
import io.apicurio.registry.resolver.strategy.ArtifactReferenceResolverStrategy;
import io.apicurio.registry.rest.client.RegistryClient;
import io.apicurio.registry.serde.data.KafkaSerdeMetadata;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.HttpURLConnection;
import java.net.URI;
import java.util.IdentityHashMap;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericContainer;

/** Lets Apicurio's Avro converter register its schemas through Confluent's API, under Confluent's subjects. */
public class ConfluentResolver implements SchemaResolver<Schema, GenericContainer> {
    private static final ObjectMapper JSON = new ObjectMapper();

    // By identity, so that a record pays for one look-up and no comparison of schemas.
    private final Map<Schema, SchemaLookupResult<Schema>> known = new IdentityHashMap<>();
    private SchemaParser<Schema, GenericContainer> parser;
    private String url;

    @Override
    public void configure(Map<String, ?> settings, SchemaParser<Schema, GenericContainer> parser) {
        this.url = (String) settings.get("apicurio.registry.url");
        this.parser = parser;
    }

    @Override
    public SchemaLookupResult<Schema> resolveSchema(Record<GenericContainer> record) {
        KafkaSerdeMetadata place = (KafkaSerdeMetadata) record.metadata();
        return known.computeIfAbsent(record.payload().getSchema(), schema -> {
            long id = register(place.getTopic() + (place.isKey() ? "-key" : "-value"), schema);
            return SchemaLookupResult.<Schema>builder()
                    .globalId(id)
                    .contentId(id)
                    .parsedSchema(new ParsedSchemaImpl<Schema>().setParsedSchema(schema))
                    .build();
        });
    }

    private long register(String subject, Schema schema) {
        try {
            URI versions = URI.create(url + "/subjects/" + subject + "/versions");
            HttpURLConnection request = (HttpURLConnection) versions.toURL().openConnection();
            request.setDoOutput(true);
            request.setRequestProperty("Content-Type", "application/json");
            JSON.writeValue(request.getOutputStream(), Map.of("schema", schema.toString()));
            return JSON.readTree(request.getInputStream()).get("id").asLong();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    @Override
    public SchemaLookupResult<Schema> resolveSchemaByArtifactReference(ArtifactReference reference) {
        throw new UnsupportedOperationException("A source connector only writes.");
    }

    @Override
    public SchemaParser<Schema, GenericContainer> getSchemaParser() {
        return parser;
    }

    @Override
    public void reset() {
        known.clear();
    }

    @Override
    public void setClient(RegistryClient client) {}

    @Override
    public void setArtifactResolverStrategy(ArtifactReferenceResolverStrategy<Schema, GenericContainer> strategy) {}

    @Override
    public void close() {}
}
