import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.apicurio.registry.utils.converter.avro.AvroData;
import io.debezium.connector.postgresql.transforms.DecodeLogicalDecodingMessageContent;
import io.debezium.transforms.outbox.EventRouter;
import java.io.ByteArrayOutputStream;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.connect.data.*;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.storage.*;

/** Reads cases as JSON, puts each through Debezium's own transforms and Connect's converters, and prints the records. */
public class EventRouterOracle {
    static final ObjectMapper JSON = new ObjectMapper();
    static final String TOPIC = "shop.public.outbox";

    public static void main(String[] arguments) throws Exception {
        List<Object> results = new ArrayList<>();
        for (JsonNode one : JSON.readTree(System.in)) {
            try {
                results.add(describe(route(one)));
            } catch (RuntimeException failure) {
                System.err.println("Case " + results.size() + " fails: " + failure);
                results.add(null);
            }
        }
        JSON.writeValue(System.out, results);
    }

    static SourceRecord route(JsonNode one) {
        Map<String, Object> settings = JSON.convertValue(one.get("settings"), HashMap.class);
        SchemaBuilder envelope = SchemaBuilder.struct();
        envelope.field("op", Schema.STRING_SCHEMA).field("ts_ms", Schema.OPTIONAL_INT64_SCHEMA);
        Map<String, Object> values = new LinkedHashMap<>();
        if (one.has("message")) {
            Schema message = SchemaBuilder.struct().field("content", Schema.OPTIONAL_BYTES_SCHEMA).build();
            envelope.name("io.debezium.connector.postgresql.MessageValue").field("message", message);
            byte[] content = one.get("message").asText().getBytes(StandardCharsets.UTF_8);
            values.put("message", new Struct(message).put("content", content));
        } else {
            byte[] row = one.get("row").asText().getBytes(StandardCharsets.UTF_8);
            SchemaAndValue after = json(true).toConnectData(TOPIC, row);
            envelope.name(TOPIC + ".Envelope").field("after", after.schema());
            values.put("after", after.value());
        }
        Struct value = new Struct(envelope.build()).put("op", "c");
        values.forEach(value::put);
        SourceRecord record = new SourceRecord(null, null, TOPIC, value.schema(), value);
        try (var decode = new DecodeLogicalDecodingMessageContent<SourceRecord>();
                var router = new EventRouter<SourceRecord>()) {
            decode.configure(settings);
            router.configure(settings);
            return router.apply(decode.apply(record));
        }
    }

    static Map<String, Object> describe(SourceRecord record) throws Exception {
        Map<String, Object> found = new LinkedHashMap<>();
        found.put("topic", record.topic());
        found.put("partition", record.kafkaPartition());
        found.put("timestamp_ms", record.timestamp());
        List<Object> headers = new ArrayList<>();
        for (var header : record.headers()) {
            byte[] bytes = new SimpleHeaderConverter().fromConnectHeader(TOPIC, "", header.schema(), header.value());
            headers.add(Arrays.asList(header.key(), text(bytes)));
        }
        found.put("headers", headers);
        Map<String, Converter> converters = new TreeMap<>(
                Map.of("json", json(false), "json_with_schema", json(true), "text", new StringConverter()));
        converters.forEach((name, converter) -> found.put(name, Arrays.asList(
                text(converter.fromConnectData(TOPIC, record.keySchema(), record.key())),
                text(converter.fromConnectData(TOPIC, record.valueSchema(), record.value())))));
        found.put("avro", Arrays.asList(avro(record.keySchema(), record.key()), avro(record.valueSchema(), record.value())));
        return found;
    }

    /** The schema and the bytes in hex. Nothing for a null, and "refused" for names that Avro does not allow. */
    static Object avro(Schema schema, Object value) throws Exception {
        if (value == null) {
            return null;
        }
        try {
            AvroData data = new AvroData(10);
            org.apache.avro.Schema avroSchema = data.fromConnectSchema(schema);
            Object datum = data.fromConnectData(schema, value);
            if (datum instanceof io.apicurio.registry.serde.avro.NonRecordContainer<?> container) {
                datum = container.getValue();
            }
            ByteArrayOutputStream bytes = new ByteArrayOutputStream();
            new GenericDatumWriter<>(avroSchema).write(datum, EncoderFactory.get().directBinaryEncoder(bytes, null));
            return List.of(avroSchema.toString(), HexFormat.of().formatHex(bytes.toByteArray()));
        } catch (RuntimeException failure) {
            return "refused";
        }
    }

    static JsonConverter json(boolean withSchema) {
        JsonConverter converter = new JsonConverter();
        converter.configure(Map.of("schemas.enable", withSchema), false);
        return converter;
    }

    static String text(byte[] bytes) {
        return bytes == null ? null : new String(bytes, StandardCharsets.UTF_8);
    }
}
