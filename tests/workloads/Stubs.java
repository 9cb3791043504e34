// Spends its time in stubs that leave by a computed jump: those that dispatch an interface's
// method, and then those that find the handler of an exception.
public class Stubs {
    interface Shape { int sides(); }

    static final Shape[] SHAPES = { () -> 1, () -> 2, () -> 3, () -> 4 };
    static final RuntimeException THROWN = new RuntimeException();

    static void fail() { throw THROWN; }

    static int work(boolean throwing) {
        int sum = 0;
        for (int i = 0; i < 1000; i++) {
            try {
                if (throwing) fail();
                sum += SHAPES[i % SHAPES.length].sides();
            } catch (RuntimeException caught) {
                sum++;
            }
        }
        return sum;
    }

    public static void main(String[] arguments) {
        for (long end = System.nanoTime() + 1500000000L; System.nanoTime() < end; )
            work(arguments.length > 0);
    }
}
