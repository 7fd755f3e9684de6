import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.URI;
import java.net.URLDecoder;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.time.OffsetDateTime;
import java.time.format.DateTimeFormatter;
import java.util.*;
import java.util.stream.Collectors;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Lets a real broker check MSK's tokens: URLs presigned with Signature Version 4. The access key is the user. */
public class MskTokenChecker implements AuthenticateCallbackHandler {
    record Token(String value, String principalName, long lifetimeMs, Long startTimeMs, Set<String> scope)
        implements OAuthBearerToken {}

    private Map<String, ?> options;

    public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> entries) {
        options = entries.get(0).getOptions();
    }

    public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
        if (!(callbacks[0] instanceof OAuthBearerValidatorCallback login)) {
            throw new UnsupportedCallbackException(callbacks[0]);
        }
        try {
            login.token(checked(login.tokenValue()));
        } catch (GeneralSecurityException refused) {
            login.error("invalid_token", null, null);
        }
    }

    public void close() {}

    private Token checked(String value) throws GeneralSecurityException {
        Map<String, String> query = new TreeMap<>();
        for (String pair : URI.create(new String(Base64.getUrlDecoder().decode(value), UTF_8)).getRawQuery().split("&")) {
            query.put(pair.split("=")[0], pair.split("=")[1]);
        }
        query.remove("User-Agent");
        String signature = query.remove("X-Amz-Signature"), date = query.get("X-Amz-Date");
        String scope = date.substring(0, 8) + "/" + options.get("region") + "/kafka-cluster/aws4_request";
        String sorted = query.entrySet().stream().map(Object::toString).collect(Collectors.joining("&"));
        String host = "host:kafka." + options.get("region") + ".amazonaws.com\n";
        String request = String.join("\n", "GET", "/", sorted, host, "host", sha256(""));

        byte[] key = ("AWS4" + options.get("secretKey")).getBytes(UTF_8);
        for (String part : scope.split("/")) {
            key = hmac(key, part);
        }
        byte[] expected = hmac(key, String.join("\n", "AWS4-HMAC-SHA256", date, scope, sha256(request)));
        long start = OffsetDateTime.parse(date, DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmssX")).toEpochSecond() * 1000;
        long end = start + 1000 * Long.parseLong(query.get("X-Amz-Expires"));
        if (!HexFormat.of().formatHex(expected).equals(signature) || end < System.currentTimeMillis()) {
            throw new GeneralSecurityException();
        }
        String user = URLDecoder.decode(query.get("X-Amz-Credential"), UTF_8).split("/")[0];
        return new Token(value, user, end, start, Set.of());
    }

    private static String sha256(String text) throws GeneralSecurityException {
        return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(text.getBytes(UTF_8)));
    }

    private static byte[] hmac(byte[] key, String text) throws GeneralSecurityException {
        Mac mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(key, "HmacSHA256"));
        return mac.doFinal(text.getBytes(UTF_8));
    }
}
