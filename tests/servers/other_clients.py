"""Real clients of the protocols beside AMQP, behind one interface: `listen`, `send`, `take` and `close`."""

import asyncio
import queue
import ssl
import threading
from types import SimpleNamespace
from unittest import mock

import paho.mqtt.client as paho
import rstream
import stomp
import websocket

from broker import PASSWORD


class Client:
    """`tls` is an SSL context or None. Messages go by the key `up` of amq.topic, and come by `down`."""

    def __init__(self):
        self.inbox = queue.Queue()

    def take(self):
        return self.inbox.get(timeout=20)


class Mqtt(Client):
    def __init__(self, vhost, user, tls=None, version=paho.MQTTv311, transport="tcp", port=None, will=None, **connect):
        super().__init__()
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2, user, protocol=version, transport=transport)
        self.client.username_pw_set(f"{vhost}:{user}" if vhost else user, PASSWORD)
        self.client.ws_set_options("/ws")
        if tls:
            self.client.tls_set_context(tls)
        if will:
            self.client.will_set(*will)
        self.answers = queue.Queue()
        self.client.on_connect = self.client.on_subscribe = lambda *_: self.answers.put(None)
        self.client.on_message = lambda _, __, message: self.inbox.put(message.payload)
        ports = {"tcp": (1883, 8883), "websockets": (15675, 15676)}[transport]
        self.client.connect("localhost", port or ports[bool(tls)], **connect)
        self.client.loop_start()
        self.answers.get(timeout=20)

    def listen(self, topic="down", qos=1):
        self.client.subscribe(topic, qos)
        self.answers.get(timeout=20)
        return self

    def send(self, body, topic="up", qos=1, **options):
        self.client.publish(topic, body, qos, **options).wait_for_publish(20)

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()

    def die(self):
        self.client.loop_stop()
        self.client.socket().close()


class Stomp(Client, stomp.ConnectionListener):
    def __init__(self, vhost, user, tls=None):
        super().__init__()
        self.receipts = queue.Queue()
        address = [("localhost", 61614 if tls else 61613)]
        self.connection = stomp.Connection12(address, vhost=vhost, auto_decode=False)
        if tls:
            self.connection.set_ssl(address, ca_certs=tls.authority)
        self.connection.set_listener("", self)
        # The library takes no context, and the one that it makes logs no keys.
        with mock.patch("stomp.transport.ssl", SimpleNamespace(**vars(ssl) | {"SSLContext": lambda _: tls})):
            self.connection.connect(user, PASSWORD, wait=True)

    def on_receipt(self, frame):
        self.receipts.put(frame)

    def on_message(self, frame):
        self.connection.ack(frame.headers["ack"])
        self.inbox.put(frame.body)

    def listen(self, destination="/topic/down", **headers):
        self.connection.subscribe(destination, "own", "client-individual", headers, receipt="subscribed")
        self.receipts.get(timeout=20)
        return self

    def send(self, body):
        self.connection.send("/topic/up", body, receipt="sent")
        self.receipts.get(timeout=20)

    def close(self):
        self.connection.disconnect()


class WebStomp(Client):
    def __init__(self, vhost, user, tls=None):
        url = "wss://localhost:15673/ws" if tls else "ws://localhost:15674/ws"
        self.socket = websocket.create_connection(url, 20, sslopt={"context": tls}, http_no_proxy=["localhost"])
        self.ask(f"CONNECT\naccept-version:1.2\nhost:{vhost}\nlogin:{user}\npasscode:{PASSWORD}\n\n".encode())

    def ask(self, frame):
        self.socket.send(frame + b"\0")
        self.socket.recv()

    def listen(self):
        self.ask(b"SUBSCRIBE\nid:own\ndestination:/topic/down\nreceipt:subscribed\n\n")
        return self

    def send(self, body):
        self.ask(b"SEND\ndestination:/topic/up\nreceipt:sent\n\n" + body)

    def take(self):
        return self.socket.recv_data()[1].partition(b"\n\n")[2].rpartition(b"\0")[0]

    def close(self):
        self.socket.close()


class Stream(Client):
    """Its messages go to the stream `up`, and come from `down`."""

    def __init__(self, vhost, user, tls=None):
        super().__init__()
        self.options = {"host": "localhost", "port": 5551 if tls else 5552, "vhost": vhost, "ssl_context": tls}
        self.options |= {"username": user, "password": PASSWORD}
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        self.end = None

    def run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result(20)

    def listen(self):
        async def subscribe():
            self.end = rstream.Consumer(**self.options)
            await self.end.start()
            await self.end.subscribe("down", lambda own, _: self.inbox.put(own.body), decoder=rstream.amqp_decoder)

        self.run(subscribe())
        return self

    def send(self, body):
        async def send():
            if not self.end:
                self.end = rstream.Producer(**self.options)
                await self.end.start()
            await self.end.send_wait("up", rstream.AMQPMessage(body=body))

        self.run(send())

    def close(self):
        self.run(self.end.close())
