//! The columns of each view in CSV, as paths into its JSON rows.

use super::views::groups;
use super::{Options, Show};

const PARTY: &str = "connection,client_ip,client_port,user,vhost,connection_name";

impl Options {
    pub(crate) fn csv_columns(&self) -> Vec<String> {
        if self.is_grouped() {
            let keys = self.every.map(|_| "time".into()).into_iter().chain(groups::keys(&self.by));
            let measures = ["count", "bytes", "wait_p50_us", "wait_p99_us", "outcome_p50_us", "outcome_p99_us"];
            return keys.map(|key| format!("by.{key}")).chain(measures.map(String::from)).collect();
        }
        let lists: &[&str] = match self.show {
            Show::Messages | Show::Board => &[],
            Show::Summary => &[
                "of,publisher.user,publisher.client_ip,exchange,routing_key,address,queue",
                "consumer.user,consumer.client_ip,count,outcomes,p50_us,p99_us",
            ],
            Show::Findings => {
                &["kind,certainty,first,last,client_ip,user,vhost,queue,exchange,routing_key,count,text,advice,state"]
            }
            Show::Queues => &[
                "vhost,queue,published,delivered,redelivered,published_per_second,delivered_per_second,growth,lost",
                "depth,wait_p50_us,wait_p99_us,consumers,unacked,publishers",
            ],
            Show::Lost => &[
                "id,time,packet,client_ip,user,vhost,exchange,routing_key,queue,outcome,cause,certainty",
                "evidence.time,evidence.packet,properties.message_id,properties.correlation_id,body_size,body",
            ],
            Show::Journeys => &[
                "time,vhost,exchange,routing_key,message_id,correlation_id,body_size",
                "publish.id,publish.client_ip,publish.user,publish.outcome,deliveries,fates,body",
            ],
            Show::Consumers => &[PARTY, "queue,prefetch,delivered,outcomes,ack_p50_us,ack_p99_us,began,ended"],
            Show::Connections => &[
                PARTY,
                "proxy_ip,server_ip,server_port,client_library,opened,closed,end,channels_opened,published,received",
            ],
            Show::Rpc => &[
                "queue,undelivered_route,client_ip,user,calls,no_reply,replies_not_delivered",
                "total_p50_us,total_p99_us,in_queue_p50_us,in_server_p50_us,reply_p50_us",
            ],
            Show::Federation => &[
                "via,vhost,exchange,queue,published,delivered,lost,duplicated,reordered,in_flight",
                "unattributed,link_reconnects",
            ],
        };
        lists.iter().flat_map(|list| list.split(',')).map(String::from).collect()
    }
}
