// Spends its time in one method, which the JIT compiles.
public class Spike {
    static double sink;

    static void planPaths() {
        for (int i = 0; i < 300_000_000; i++) {
            sink += i * .5;
        }
    }

    public static void main(String[] arguments) {
        planPaths();
    }
}
