//! Clients that log in with an OAuth 2 token in place of a password.

use crate::recording::Recording;

#[test]
fn the_user_comes_from_the_token_and_the_token_is_not_written() {
    let recording = Recording::of("oauth2-login");
    assert_eq!(recording.publish("p1")["user"], "alice-app");
    assert_eq!(recording.publish("p2")["user"], "carol-app");
    let output = recording.analyze("--json --events all").stdout;
    assert!(output.contains("connection.update-secret"));
    // Every JSON Web Token starts with `{"` in base64.
    assert!(!output.contains("eyJ"));
}

#[test]
fn no_user_is_taken_from_a_claim_that_was_not_asked_for() {
    let trace = Recording::of("oauth2-login").analyze("--json --user-claims nickname").trace();
    assert_eq!(trace.events("publish").count(), 6);
    assert!(trace.events("publish").all(|record| record["user"] != "alice-app" && record["user"] != "carol-app"));
}
