"""confluent-kafka's real serializers and deserializers, around a registry on loopback."""

import base64
import json
import logging
import struct
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from streamlda.errors import OutageError, SettingError
from streamlda.events.batch import EVENT, REFUSED
from tests.events.decoding import feed, new_decoder, rows_of
from tests.support.registry import mock_registry

DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
AVRO = {
    "type": "record",
    "name": "Payment",
    "fields": [
        {"name": "id", "type": "long"},
        {"name": "x", "type": ["null", "double"]},
        {"name": "price", "type": DECIMAL},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "label", "type": ["null", "string"]},
    ],
}
MOMENT = datetime(2024, 3, 1, 9, 30, tzinfo=UTC)
PAYMENT = {"id": 2**53 + 1, "x": 0.1, "price": Decimal("19.47"), "at": MOMENT, "label": "A"}


@pytest.fixture
def registry():
    with mock_registry() as server:
        yield server


def serialize(registry, kind, schema, records):
    serializer = kind(
        schema_registry_client=SchemaRegistryClient({"url": registry.url}),
        schema_str=json.dumps(schema),
        conf={"subject.name.strategy": topic_subject_name_strategy},
    )
    return [serializer(record, SerializationContext("t", MessageField.VALUE)) for record in records]


def test_avro(registry):
    changes = [{}] * 40 + [{"x": None}, {"x": float("nan")}, {"x": float("inf")}]
    messages = serialize(registry, AvroSerializer, AVRO, [PAYMENT | change for change in changes])
    rows = rows_of(feed(new_decoder(schema_registry=registry.url, time_field="at"), messages))
    expected = (EVENT, "9007199254740993", "A", 1709285400, {"x": 0.1, "price": 19.47})
    assert [row[:5] for row in rows[:40]] == [expected] * 40
    assert [row.values for row in rows[40:42]] == [{"x": None, "price": 19.47}] * 2
    assert rows[42].code == "out_of_range"


def test_avro_types_that_other_schemas_define(registry):
    def record(name, **types):
        fields = [{"name": field, "type": kind} for field, kind in types.items()]
        return {"type": "record", "name": name, "namespace": "shop", "fields": fields}

    def stored(schema, **versions):
        references = [
            {"name": f"shop.{n}", "subject": n, "version": v} for n, v in versions.items()
        ]
        return {"schema": json.dumps(schema), "references": references}

    registry.schemas += [
        stored(record("Money", amount="double")),
        stored(record("Sale", paid="Money"), Money=1),
        stored(record("Refund", paid="Money"), Money=1),
        stored(["shop.Sale", "shop.Refund"], Sale=2, Refund=3),
        stored(["shop.Lost"], Lost=99),
        stored(["shop.Unnamed"]),
    ]
    # Avro writes the union's branch, doubled, and then the record's one value.
    messages = [struct.pack(">bI", 0, id) + struct.pack("<bd", 2, 2.5) for id in (4, 5, 6)]
    rows = rows_of(feed(new_decoder(schema_registry=registry.url), messages))
    assert rows[0].values == {"paid.amount": 2.5}
    assert "none that it refers to" in rows[1].reason
    assert "not valid Avro" in rows[2].reason


def test_a_schema_that_was_missing_is_found_once_registered(registry):
    (message,) = serialize(registry, AvroSerializer, AVRO, [PAYMENT])
    schema, decoder = registry.schemas.pop(), new_decoder(schema_registry=registry.url)
    assert rows_of(feed(decoder, [message]))[0].kind == REFUSED
    registry.schemas.append(schema)
    assert rows_of(feed(decoder, [message]))[0].kind == EVENT


def test_json_schema_beside_plain_json(registry):
    event = {"id": "e", "features": {"x": 1.5}}
    messages = serialize(registry, JSONSerializer, {"title": "E", "type": "object"}, [event])
    rows = rows_of(feed(new_decoder(schema_registry=registry.url), [*messages, event]))
    assert [row.values for row in rows] == [{"x": 1.5}] * 2


def test_messages_that_the_registry_cannot_explain_are_refused(registry):
    (good,) = serialize(registry, AvroSerializer, AVRO, [PAYMENT])
    registry.schemas.append({"schema": "syntax = 'proto3';", "schemaType": "PROTOBUF"})
    messages = [good[:9], b"\0\0\0\0\x63abc", b"\0\0\0\0\x02abc", good]
    rows = rows_of(feed(new_decoder(schema_registry=registry.url), messages))
    assert [row.kind for row in rows] == [REFUSED] * 3 + [EVENT]
    for row, words in zip(rows, ["does not fit", "id 99", "PROTOBUF"], strict=False):
        assert words in row.reason


@pytest.mark.parametrize("failure", [503, 401, 404, "hang up"])
def test_an_outage_changes_nothing_and_can_be_retried(registry, failure):
    messages = [{"x": 1}, *serialize(registry, AvroSerializer, AVRO, [PAYMENT])]
    decoder = new_decoder(schema_registry=registry.url)
    registry.failure = failure
    with pytest.raises(OutageError, match="--schema-registry"):
        feed(decoder, messages)
    assert (decoder.schema.features, decoder.schema.events) == ((), 0)
    registry.failure = None
    assert [row.kind for row in rows_of(feed(decoder, messages))] == [EVENT, EVENT]


def test_a_password_reaches_the_registry_and_no_log(registry, caplog):
    messages = serialize(registry, AvroSerializer, AVRO, [PAYMENT])
    with caplog.at_level(logging.DEBUG):
        feed(new_decoder(schema_registry=registry.url.replace("//", "//me:hunter2@")), messages)
    assert registry.authorization == "Basic " + base64.b64encode(b"me:hunter2").decode()
    assert "hunter2" not in caplog.text


def test_a_wrong_property_is_named_without_its_value(registry):
    decoder = new_decoder(schema_registry=registry.url, schema_registry_property=["typo=hunter2"])
    with pytest.raises(SettingError, match="typo") as error:
        feed(decoder, [{"x": 1}])
    assert "hunter2" not in str(error.value)
