//! The `amqp-pcap` command.

// Records are made on one thread and freed on another, which the system allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const HUGE_PAGE_KIB: std::ffi::c_long = 2048;

fn main() -> std::process::ExitCode {
    // Giving back less would break up the huge pages, and a long run would go on with small ones.
    mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_min_size, HUGE_PAGE_KIB);
    amqp_pcap::run_command_line()
}
