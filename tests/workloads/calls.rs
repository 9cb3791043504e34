// 100 calls of risky(), half of which panic. Prints how many did.
#[inline(never)]
fn risky(turn: usize) -> String {
    let text = turn.to_string();
    if turn % 2 == 1 {
        panic!("odd");
    }
    text
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let failures = (0..100).filter(|turn| std::panic::catch_unwind(|| risky(*turn)).is_err());
    println!("{}", failures.count());
}
