"""A publisher and a consumer in TLS, in a process of their own, as only OpenSSL's file chooses a suite of TLS 1.3.

They print their suite once they are connected, and then pass as many messages as each line of input says.
"""

import ssl
import sys

import pika

from broker import PASSWORD

vhost, authority, suite, port = sys.argv[1:]
context = ssl.create_default_context(cafile=authority)
if not suite.startswith("TLS_"):
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers(suite)


def channel(user):
    options = {
        "credentials": pika.PlainCredentials(user, PASSWORD),
        "ssl_options": pika.SSLOptions(context, "localhost"),
    }
    return pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", int(port), vhost, **options)).channel()


billing, shop = channel("billing"), channel("shop")
billing.queue_declare(suite, durable=True)
billing.queue_bind(suite, "amq.topic", f"{suite}.*")
billing.basic_qos(prefetch_count=7)
shop.confirm_delivery()
received = []
billing.basic_consume(suite, lambda _channel, delivery, *_: received.append(delivery))
print(shop.connection._impl._transport._sock.cipher()[0], flush=True)

sent = 0
for line in sys.stdin:
    for _ in range(int(line)):
        # Every fifth takes several records.
        shop.basic_publish("amq.topic", f"{suite}.new", f"{suite} {sent} ".ljust(40_000 if sent % 5 == 4 else 0))
        sent += 1
        while not received:
            billing.connection.process_data_events(1)
        billing.basic_ack(received.pop().delivery_tag)
    print(sent, flush=True)
