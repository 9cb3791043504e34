// Runs two methods in turn, each in a class that is then unloaded, so that one's code takes the
// other's place. They begin alike, and their frames differ in size.
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.function.LongUnaryOperator;

public class Reuse {
    public static long take(long a, long b, long c, long d, long e, long f, long g) { return a; }

    public static long take(long a, long b, long c, long d, long e, long f, long g, long h,
                            long i, long j, long k, long l, long m) { return a; }

    static long run(String name) throws Exception {
        URL[] here = { Path.of(".").toUri().toURL() };
        var method = (LongUnaryOperator) new URLClassLoader(here, null).loadClass(name)
            .getConstructor().newInstance();
        long sum = 0;
        for (int i = 0; i < 1000; i++) sum += method.applyAsLong(1);
        for (long end = System.nanoTime() + 300000000L; System.nanoTime() < end; )
            sum += method.applyAsLong(1000000);
        return sum;
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 8; i++) {
            run(i % 2 == 0 ? "Reuse$Narrow" : "Reuse$Wide");
            for (int j = 0; j < 3; j++) {
                System.gc();
                Thread.sleep(20);
            }
        }
    }

    public static class Narrow implements LongUnaryOperator {
        public long applyAsLong(long n) {
            long s = 0;
            for (long i = 0; i < n; i++) s = s * 31 + i;
            return take(s, s, s, s, s, s, s);
        }
    }

    public static class Wide implements LongUnaryOperator {
        public long applyAsLong(long n) {
            long s = 0;
            for (long i = 0; i < n; i++) s = s * 31 + i;
            return take(s, s, s, s, s, s, s, s, s, s, s, s, s);
        }
    }
}
