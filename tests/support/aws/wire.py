"""EC2's wire format from the server's side, by botocore's model of the service."""

import json
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

import botocore.session

EC2 = botocore.session.get_session().get_service_model("ec2")
ASKED = "as the test asked"
_SCALARS = {"integer": int, "long": int, "double": float, "boolean": lambda text: text == "true"}


class Refusal(Exception):
    def __init__(self, code, message=ASKED, status=400):
        self.code, self.message, self.status = code, message, status

    def body(self, service):
        error = f"<Error><Code>{self.code}</Code><Message>{escape(self.message)}</Message></Error>"
        if service == "ec2":
            return f"<Response><Errors>{error}</Errors></Response>"
        if service in ("iam", "sts"):
            return f"<ErrorResponse>{error}</ErrorResponse>"
        return json.dumps({"__type": self.code, "message": self.message})


def read_ec2(body):
    """The operation's name, and its parameters as boto3 takes them."""
    fields = dict(parse_qsl(body.decode(), keep_blank_values=True))
    return fields["Action"], _read(EC2.operation_model(fields["Action"]).input_shape, fields) or {}


def _under(fields, name):
    return {
        key.partition(".")[2]: value
        for key, value in fields.items()
        if key.partition(".")[0].lower() == name.lower()
    }


def _read(shape, fields):
    if not fields:
        return None
    if shape.type_name == "structure":
        found = {}
        for name, member in shape.members.items():
            spelt = member.serialization.get("queryName", member.serialization.get("name", name))
            if (value := _read(member, _under(fields, spelt))) is not None:
                found[name] = value
        return found
    if shape.type_name == "list":
        places = sorted({key.partition(".")[0] for key in fields}, key=int)
        return [_read(shape.member, _under(fields, place)) for place in places]
    return _SCALARS.get(shape.type_name, str)(fields[""])


def write_ec2(operation, answer):
    shape = EC2.operation_model(operation).output_shape
    return f"<Response>{_write(shape, answer) if shape else ''}</Response>"


def _write(shape, value):
    """A field that the model lacks is an error."""
    if shape.type_name == "structure":
        return "".join(
            _element(shape.members[name], name, each)
            for name, each in value.items()
            if name != "ResponseMetadata"
        )
    if shape.type_name == "list":
        return "".join(_element(shape.member, "item", each) for each in value)
    if shape.type_name == "timestamp":
        return value.isoformat()
    return escape(str(value).lower() if shape.type_name == "boolean" else str(value))


def _element(shape, name, value):
    tag = shape.serialization.get("name", name)
    return f"<{tag}>{_write(shape, value)}</{tag}>"
