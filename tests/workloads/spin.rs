// Spins in spin::inner, called from spin::outer.

#[inline(never)]
fn inner(sum: &mut u64) {
    for i in 0..1_000_000 {
        unsafe { std::ptr::write_volatile(sum, sum.wrapping_mul(31).wrapping_add(i)) }
    }
}

#[inline(never)]
fn outer(sum: &mut u64) {
    for _ in 0..200 {
        inner(sum);
    }
}

fn main() {
    let mut sum = 0;
    outer(&mut sum);
    println!("{}", sum);
}
