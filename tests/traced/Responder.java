// Answers each HTTP request on a port of the loopback interface, which it prints, with its path.
import com.sun.net.httpserver.HttpServer;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;

public class Responder {
    // The JVM turns the fault of a null pointer into the exception.
    static int lengthOf(String text) {
        try {
            return text.length();
        } catch (NullPointerException missing) {
            return 0;
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        var server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
        server.setExecutor(Executors.newFixedThreadPool(4));
        server.createContext("/", exchange -> {
            String path = exchange.getRequestURI().getPath();
            int size = lengthOf(path) + lengthOf(path.endsWith("77") ? null : "");
            exchange.sendResponseHeaders(200, size);
            exchange.getResponseBody().write(path.getBytes());
            exchange.close();
        });
        server.start();
        System.out.println(server.getAddress().getPort());
    }
}
