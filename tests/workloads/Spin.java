// Spins in interpreted and in compiled code, under frames of both kinds.
public class Spin {
    static long inner(long sum) {
        for (int i = 0; i < 10000; i++) sum = sum * 31 + i;
        return sum;
    }

    static long outer(long sum) {
        return inner(sum) + 1;
    }

    public static void main(String[] arguments) {
        long sum = 0;
        for (long end = System.nanoTime() + 1500000000L; System.nanoTime() < end; ) sum = outer(sum);
        System.out.println(sum);
    }
}
