//! Each example prints what its comment promises.

use amends_test_support::{Server, in_time, unique_name};
use tokio::process::Command;

async fn lines(program: &str, arguments: &[String]) -> Vec<String> {
    let output = Command::new(program).args(arguments).kill_on_drop(true).output();
    let output = in_time("the example to end", output).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut lines: Vec<_> =
        str::from_utf8(&output.stdout).unwrap().lines().map(Into::into).collect();
    lines.sort();
    lines
}

#[tokio::test]
async fn the_hand_written_choreography_sells_one_seat_and_frees_the_other() {
    let on = |broker: Server| vec![broker.shared_url(), unique_name()];
    for arguments in [vec![], on(Server::RabbitMq), on(Server::Kafka)] {
        assert_eq!(
            lines(env!("CARGO_BIN_EXE_by-hand"), &arguments).await,
            ["A1 is sold", "A2 is free"]
        );
    }
}

#[tokio::test]
async fn a_saga_on_rabbitmq_is_tapped_on_kafka() {
    let arguments = [Server::RabbitMq.shared_url(), Server::Kafka.shared_url(), unique_name()];
    let wanted = ["welcome.completed: Hello, world", "welcome.started: world"];
    assert_eq!(lines(env!("CARGO_BIN_EXE_two-brokers"), &arguments).await, wanted);
}
