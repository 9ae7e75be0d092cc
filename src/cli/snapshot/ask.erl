% `rabbitmqctl eval` runs this on the broker's node, after a binding of WantsKeys. It only reads.
%
% The state of a TLS process holds the server's private key. So every step that may fail is caught, and no state or
% error term is ever returned, printed or left to a crash report.
%
% Debian's rabbitmqctl passes its arguments through a shell, so the code has no dollar sign, backslash or backquote.
% Comments must have lines of their own. The code is interpreted, which makes it slow to create a fun, so no loop does.

Try = fun(Step) -> try Step() catch _:_ -> null end end,
Get = fun(Key, Pairs) -> case lists:keyfind(Key, 1, Pairs) of {_, Value} -> Value; _ -> null end end,
Clock = fun() -> erlang:monotonic_time(millisecond) end,

% Asks the items in 25 processes at a time, of which each takes up to 10 in turn. What is still open after two seconds
% without any answer gives null, and so does all that is left after Patience. Late answers go to ended processes.
Work = fun(Ask, Share, Owner) ->
  [Owner ! {answer, Place, try Ask(Item) catch _:_ -> null end} || {Place, Item} <- Share]
end,
Collect = fun More(Answers, 0) -> Answers;
              More(Answers, Due) ->
  receive {answer, Place, Answer} -> More(Answers#{Place => Answer}, Due - 1) after 2000 -> Answers end
end,
Each = fun(Ask, Items, Patience) ->
  Deadline = Clock() + Patience,
  Waves = fun Next([], Answers) -> Answers;
              Next(Rest, Answers) ->
    {Some, Others} = lists:split(min(250, length(Rest)), Rest),
    Size = (length(Some) + 24) div 25,
    Shares = [lists:sublist(Some, First, Size) || First <- lists:seq(1, length(Some), Size)],
    Workers = [spawn(erlang, apply, [Work, [Ask, Share, self()]]) || Share <- Shares],
    All = Collect(Answers, length(Some)),
    [exit(Worker, kill) || Worker <- Workers],
    Next(case Clock() < Deadline of true -> Others; false -> [] end, All)
  end,
  Places = [make_ref() || _ <- Items],
  Answers = Waves(lists:zip(Places, Items), #{}),
  [maps:get(Place, Answers, null) || Place <- Places]
end,

% JSON gets only scalars, in the management API's way.
Scalar = fun(Value) when is_binary(Value) ->
               case unicode:characters_to_binary(Value) of Value -> Value; _ -> <<"Not UTF-8">> end;
            (Value) when is_number(Value); is_boolean(Value) -> Value;
            (Value) when Value =:= undefined; Value =:= unknown; Value =:= none; Value =:= null -> null;
            (Value) when is_atom(Value) -> atom_to_binary(Value, utf8);
            (_) -> null end,
Table = fun(Entries) when is_list(Entries) ->
              maps:from_list([{Scalar(element(1, Entry)), Scalar(element(tuple_size(Entry), Entry))} || Entry <- Entries]);
           (Entries) when is_map(Entries) -> maps:from_list([{Key, Scalar(Own)} || {Key, Own} <- maps:to_list(Entries)]);
           (_) -> #{} end,
Host = fun(Address) when is_tuple(Address) -> list_to_binary(inet:ntoa(Address)); (Name) -> Scalar(Name) end,
Pick = fun(Keys, Pairs) -> maps:from_list([{Key, Scalar(Get(Key, Pairs))} || Key <- Keys]) end,
Named = fun({resource, Vhost, _, Name}) -> #{vhost => Scalar(Vhost), name => Scalar(Name)} end,

% These are the listeners for messaging, and their sockets with the process that owns each.
Listeners = [{atom_to_list(element(3, Own)), element(6, Own)} || Own <- rabbit_networking:node_listeners(node())],
IsFor = fun(Words, Protocol) -> [Word || Word <- Words, string:find(Protocol, Word) =/= nomatch] =/= [] end,
Ports = [Port || {Protocol, Port} <- Listeners, IsFor(["amqp", "mqtt", "stomp", "stream"], Protocol)],
TlsPorts = [Port || {Protocol, Port} <- Listeners, lists:member(Port, Ports), IsFor(["ssl", "https"], Protocol)],
Sockets = [Found || Socket <- erlang:ports(), erlang:port_info(Socket, name) =:= {name, "tcp_inet"},
  {_, _, _, _} = Found <- [try
    {ok, {_, Port}} = inet:sockname(Socket),
    true = lists:member(Port, Ports),
    {ok, {Peer, PeerPort}} = inet:peername(Socket),
    {connected, Owner} = erlang:port_info(Socket, connected),
    {Owner, Host(Peer), PeerPort, Port}
  catch _:_ -> null end]],

% A connection owns its socket, or is watched by the TLS process that does.
Readers = fun(Owner, Port) ->
  case lists:member(Port, TlsPorts) andalso erlang:process_info(Owner, monitors) of
    {monitors, Watched} -> [Reader || {process, Reader} <- Watched];
    _ -> [Owner]
  end
end,
SocketOf = maps:from_list([{Reader, #{socket_peer_host => Peer, socket_peer_port => PeerPort}}
  || {Owner, Peer, PeerPort, Port} <- Sockets, Reader <- Readers(Owner, Port)]),

% The management API reads connections, channels and consumers from the same tables.
Connections = Try(fun() -> maps:from_list([begin
    Properties = Table(Get(client_properties, Facts)),
    Row = Pick([name, user, vhost, node, port, peer_port, connected_at, ssl], Facts),
    {Pid, maps:merge(maps:get(Pid, SocketOf, #{}), Row#{host => Host(Get(host, Facts)),
      peer_host => Host(Get(peer_host, Facts)), user_provided_name => maps:get(<<"connection_name">>, Properties, null),
      client_properties => maps:with([<<"product">>, <<"version">>], Properties)})}
  end || {Pid, Facts} <- ets:tab2list(connection_created)]) end),
Details = fun(Connection, Number) ->
  Row = maps:get(Connection, Connections, #{}),
  (maps:with([user, peer_host, peer_port], Row))#{connection_name => maps:get(name, Row, null), number => Number}
end,

% A channel's modes are as it last reported them.
Channels = Try(fun() -> maps:from_list([begin
    Modes = [Pick([confirm, transactional, prefetch_count, global_prefetch_count], element(2, Row))
      || Row <- ets:lookup(channel_metrics, Pid)],
    {Pid, maps:merge(hd(Modes ++ [#{}]), Details(Get(connection, Facts), Get(number, Facts)))}
  end || {Pid, Facts} <- ets:tab2list(channel_created)]) end),

% A consumer of a classic queue is listed on the queue's node.
Consumers = Try(fun() ->
  {Tables, _} = rpc:multicall([node() | nodes()], ets, tab2list, [consumer_created], 2000),
  Rows = lists:ukeysort(1, [Row || Own <- Tables, is_list(Own), Row <- Own, node(element(2, element(1, Row))) =:= node()]),
  [begin
     {Queue, Channel, Tag} = element(1, Row),
     Own = maps:get(Channel, Channels, Details(Channel, null)),
     #{queue => Named(Queue), consumer_tag => Scalar(Tag), ack_required => element(3, Row),
       prefetch_count => Scalar(element(4, Row)),
       channel_details => maps:with([connection_name, number, user, peer_host, peer_port, global_prefetch_count], Own)}
   end || Row <- Rows]
end),

% A queue's own process gives exact counts. What `info` gives for other types is some seconds old.
CountKeys = [messages_ready, messages_unacknowledged, consumers],
Query = fun(Queue, Read) ->
  {ok, {_, Answer}, _} = ra:leader_query(amqqueue:get_pid(Queue), erlang:make_fun(rabbit_fifo, Read, 1), 300),
  Answer
end,
Counts = fun(Queue) ->
  Type = amqqueue:get_type(Queue),
  Queried = Type =:= rabbit_quorum_queue andalso
    try {Query(Queue, query_stat), Query(Queue, query_messages_checked_out)} catch _:_ -> false end,
  case Queried of
    {{Ready, Users}, Unacked} ->
      #{messages_ready => Ready, messages_unacknowledged => Unacked, consumers => Users, exact => true};
    _ -> (Pick(CountKeys, rabbit_amqqueue:info(Queue, CountKeys)))#{exact => Type =:= rabbit_classic_queue}
  end
end,
Queues = Try(fun() ->
  All = rabbit_amqqueue:list(),
  [maps:merge(case Count of null -> #{}; _ -> Count end, (Named(amqqueue:get_name(Queue)))#{
      type => case amqqueue:get_type(Queue) of
        rabbit_classic_queue -> classic; rabbit_quorum_queue -> quorum; rabbit_stream_queue -> stream; Other -> Other
      end,
      durable => amqqueue:is_durable(Queue), auto_delete => amqqueue:is_auto_delete(Queue),
      exclusive => is_pid(amqqueue:get_exclusive_owner(Queue)), arguments => Table(amqqueue:get_arguments(Queue)),
      effective_policy_definition => Table(rabbit_policy:effective_definition(Queue))})
    || {Queue, Count} <- lists:zip(All, Each(Counts, All, 8000))]
end),

Policies = fun(List) ->
  [(Pick([vhost, name, pattern, 'apply-to', priority], Own))#{definition => Table(Get(definition, Own))} || Own <- List]
end,
Definitions = Try(fun() -> #{
  exchanges => [(Named(element(2, Own)))#{type => Scalar(element(3, Own)), auto_delete => element(5, Own),
      arguments => Table(element(7, Own))}
    || Own <- rabbit_exchange:list(), element(4, element(2, Own)) =/= <<>>],
  bindings => [#{vhost => Scalar(Vhost), source => Scalar(Source), destination => Scalar(Target),
      destination_type => Kind, routing_key => Scalar(Key), arguments => Table(Arguments)}
    || {binding, {resource, Vhost, _, Source}, Key, {resource, _, Kind, Target}, Arguments}
    <- rabbit_binding:list_explicit()],
  policies => Policies(rabbit_policy:list()),
  parameters => [#{component => operator_policy, vhost => maps:get(vhost, Own), value => Own}
    || Own <- Policies(rabbit_policy:list_op())],
  vhosts => [#{name => Scalar(vhost:get_name(Own)),
      metadata => Table(maps:with([default_queue_type], vhost:get_metadata(Own)))} || Own <- rabbit_vhost:all()],
  global_parameters => [#{name => cluster_name, value => Scalar(rabbit_nodes:cluster_name())}]}
end),

% The records of Erlang's TLS are private, so their parts are found by shape, and only a known shape is read.
MapWith = fun(Key, Record) -> hd([Part || Part <- tuple_to_list(Record), is_map(Part), is_map_key(Key, Part)]) end,
Derived = fun(Secret, Size) ->
  Hash = case byte_size(Secret) of 32 -> sha256; 48 -> sha384 end,
  binary:part(crypto:mac(hmac, Hash, Secret, <<Size:16, 9, "tls13 key", 0, 1>>), 0, Size)
end,
Sending = fun(#{sequence_number := Sequence, security_parameters := Parameters, cipher_state := Cipher} = State) ->
  <<Suite:16>> = element(2, Parameters),
  [cipher_state, Iv, Key | _] = tuple_to_list(Cipher),
  true = is_integer(Sequence) andalso byte_size(Iv) =< 16 andalso lists:member(byte_size(Key), [16, 24, 32]),
  % Of the several secrets, only the one from which the present key follows may leave.
  Secrets = [{secret, Part} || Suite bsr 8 =:= 19, Part <- tuple_to_list(Parameters), is_binary(Part),
    lists:member(byte_size(Part), [32, 48]), Derived(Part, byte_size(Key)) =:= Key],
  MacKeys = [{mac_key, Mac} || byte_size(Iv) =:= 16, Mac <- [maps:get(mac_secret, State)], byte_size(Mac) =< 48],
  Parts = [{Part, base64:encode(Bytes)} || {Part, Bytes} <- [{key, Key}, {iv, Iv} | Secrets ++ MacKeys]],
  maps:from_list([{suite, Suite}, {sequence, Sequence} | Parts])
end,
KeysOf = fun({Owner, Peer, PeerPort, Port}) ->
  {Module, _, _} = proc_lib:translate_initial_call(Owner),
  case IsFor(["ssl_", "tls_"], atom_to_list(Module)) andalso sys:get_state(Owner, 1000) of
    {connection, State} ->
      try
        #{current_read := Read, current_write := FirstWrite} = MapWith(current_read, State),
        #{sender := Sender} = MapWith(sender, State),
        % A sender does not answer while its socket is full. The receiver has the keys that it began with.
        Write = case try sys:get_state(Sender, 200) catch _:_ -> null end of
          {_, Own} -> maps:get(current_write, MapWith(current_write, Own));
          _ -> FirstWrite
        end,
        #{peer_host => Peer, peer_port => PeerPort, port => Port, client => Sending(Read), broker => Sending(Write)}
      catch _:_ -> unknown_shape
      end;
    {Other, _} when is_atom(Other) -> in_handshake;
    false -> in_handshake;
    _ -> unknown_shape
  end
end,
Tls = case WantsKeys of
  true -> #{tls => Try(fun() -> Each(KeysOf, [Own || Own <- Sockets, lists:member(element(4, Own), TlsPorts)], 25000) end)};
  false -> #{}
end,

Values = fun(null) -> null; (Map) -> maps:values(Map) end,
Packed = Try(fun() -> base64:encode(zlib:gzip(rabbit_json:encode(Tls#{
  node => node(), rabbitmq_version => list_to_binary(rabbit_misc:version()),
  erlang_version => list_to_binary(erlang:system_info(otp_release)), ports => Ports, tls_ports => TlsPorts,
  connections => Values(Connections), channels => Values(Channels), consumers => Consumers, queues => Queues,
  definitions => Definitions})))
end),
io:format("~namqp-pcap-snapshot ~s~n", [Packed]).
