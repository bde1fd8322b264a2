// lostwrite's process protocol over JDBC, on PostgreSQL. With Debian's jars:
//
//   export CLASSPATH=/usr/share/java/postgresql.jar:/usr/share/java/gson.jar:classes
//   javac -d classes Adapter.java
//   lostwrite run --exec 'java Adapter' --db postgres

import com.google.gson.JsonElement;
import com.google.gson.JsonNull;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;

public class Adapter {
    private final Connection db;

    Adapter(URI url) throws SQLException {
        String[] login = url.getUserInfo().split(":", 2);
        String address = "jdbc:postgresql://" + url.getHost() + ":" + url.getPort() + url.getPath();
        db = DriverManager.getConnection(address, login[0], login.length > 1 ? login[1] : null);
        execute("CREATE TABLE IF NOT EXISTS lostwrite_device (id text PRIMARY KEY, content text, stamps text)");
        db.setAutoCommit(false);
    }

    void write(String doc, JsonObject patch, long ts) throws SQLException {
        execute("INSERT INTO lostwrite_device VALUES (?, '{}', '{}') ON CONFLICT DO NOTHING", doc);
        // To see a failure, take FOR UPDATE out.
        JsonObject[] row = select("SELECT content, stamps FROM lostwrite_device WHERE id = ? FOR UPDATE", doc);
        merge(row[0], row[1], patch, ts);
        execute("UPDATE lostwrite_device SET content = ?, stamps = ? WHERE id = ?", "" + row[0], "" + row[1], doc);
    }

    JsonElement read(String doc) throws SQLException {
        JsonObject[] row = select("SELECT content, stamps FROM lostwrite_device WHERE id = ?", doc);
        return row == null ? JsonNull.INSTANCE : row[0];
    }

    /** Takes each leaf that is newer than the stored one. A null deletes the leaf, and its stamp stays. */
    static void merge(JsonObject content, JsonObject stamps, JsonObject patch, long ts) {
        patch.asMap().forEach((key, value) -> {
            if (value.isJsonObject()) {
                content.asMap().putIfAbsent(key, new JsonObject());
                stamps.asMap().putIfAbsent(key, new JsonObject());
                merge(content.getAsJsonObject(key), stamps.getAsJsonObject(key), value.getAsJsonObject(), ts);
            } else if (!stamps.has(key) || stamps.get(key).getAsLong() < ts) {
                content.add(key, value);
                stamps.addProperty(key, ts);
            }
        });
    }

    JsonObject answer(JsonObject request) throws SQLException {
        JsonObject reply = new JsonObject();
        String doc = request.get("doc").getAsString();
        try {
            if (request.get("f").getAsString().equals("write")) {
                write(doc, request.getAsJsonObject("value"), request.get("ts").getAsLong());
            } else {
                reply.add("value", read(doc));
            }
            db.commit();
            reply.addProperty("type", "ok");
        } catch (SQLException error) {
            // "info" means that it may have happened. If the rollback fails too, lostwrite starts a new copy.
            db.rollback();
            reply.addProperty("type", "info");
            reply.addProperty("error", error.getMessage());
        }
        return reply;
    }

    private void execute(String sql, String... values) throws SQLException {
        try (PreparedStatement statement = db.prepareStatement(sql)) {
            for (int i = 0; i < values.length; i++) {
                statement.setString(i + 1, values[i]);
            }
            statement.execute();
        }
    }

    private JsonObject[] select(String sql, String doc) throws SQLException {
        try (PreparedStatement statement = db.prepareStatement(sql)) {
            statement.setString(1, doc);
            ResultSet row = statement.executeQuery();
            return row.next() ? new JsonObject[] {parse(row.getString(1)), parse(row.getString(2))} : null;
        }
    }

    private static JsonObject parse(String json) {
        return JsonParser.parseString(json).getAsJsonObject();
    }

    public static void main(String[] args) throws Exception {
        Adapter adapter = new Adapter(URI.create(System.getenv("LOSTWRITE_DB_URL")));
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        for (String line; (line = in.readLine()) != null; ) {
            out.println(adapter.answer(parse(line)));
        }
    }
}
