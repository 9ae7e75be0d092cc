//! The `amqp-pcap` command.

// Records are made on one thread and freed on another, which the system allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    amqp_pcap::run_command_line()
}
