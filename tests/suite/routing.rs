//! Recordings in which the broker routes or rewrites a message in a way that its delivery does not spell out.

use crate::recording::Recording;

#[test]
fn rejected_twins_are_followed_into_the_dead_letter_queue() {
    Recording::of("dead-letter-reject").assert_links_are_sound();
}

#[test]
fn a_message_that_expired_undelivered_is_linked_by_its_x_death() {
    Recording::of("dead-letter-ttl").assert_links_are_decided();
}

#[test]
fn twins_reach_further_queues_by_cc_and_bcc() {
    Recording::of("cc-bcc").assert_links_are_sound();
}

#[test]
fn a_headers_exchange_routes_one_body_by_its_headers() {
    Recording::of("headers-exchange").assert_links_are_sound();
}

#[test]
fn twins_pass_through_bindings_between_exchanges() {
    Recording::of("exchange-to-exchange").assert_links_are_sound();
}

#[test]
fn any_queue_behind_a_hash_exchange_may_get_the_message() {
    Recording::of("consistent-hash").assert_links_are_decided();
}

#[test]
fn a_direct_reply_to_request_is_linked_though_the_broker_rewrites_it() {
    Recording::of("direct-reply-to").assert_links_are_sound();
}
