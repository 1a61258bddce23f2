"""A forum, as PynamoDB's users write one. It answers as serve.js does."""

import json
import sys
from datetime import datetime

from pynamodb import attributes as a
from pynamodb.exceptions import DoesNotExist
from pynamodb.indexes import AllProjection, GlobalSecondaryIndex
from pynamodb.models import Model

ENDPOINT, TABLE_NAME = sys.argv[1:]
TIMES = ("posted_at", "joined_at", "expires_at")


class ByAuthor(GlobalSecondaryIndex):
    class Meta:
        index_name = "by_author"
        projection = AllProjection()

    author = a.UnicodeAttribute(hash_key=True)
    posted_at = a.UTCDateTimeAttribute(range_key=True)


class Base(Model):
    class Meta:
        table_name = TABLE_NAME
        host = ENDPOINT
        billing_mode = "PAY_PER_REQUEST"

    pk = a.UnicodeAttribute(hash_key=True)
    sk = a.UnicodeAttribute(range_key=True)
    cls = a.DiscriminatorAttribute()
    version = a.VersionAttribute()


class Member(Base, discriminator="Member"):
    name = a.UnicodeAttribute()
    joined_at = a.UTCDateTimeAttribute()
    settings = a.JSONAttribute()


class Post(Base, discriminator="Post"):
    post_id = a.UnicodeAttribute()
    author = a.UnicodeAttribute()
    posted_at = a.UTCDateTimeAttribute()
    tags = a.UnicodeSetAttribute(null=True)
    likes = a.NumberAttribute(default=0)
    expires_at = a.TTLAttribute(null=True)
    by_author = ByAuthor()


class Photo(Post, discriminator="Photo"):
    image = a.BinaryAttribute(legacy_encoding=True)


MODELS = {"Member": Member, "Post": Post, "Photo": Photo}
held = []


def typed(values):
    times = {name: datetime.fromisoformat(values[name]) for name in TIMES if name in values}
    images = {"image": bytes.fromhex(values["image"])} if "image" in values else {}
    return values | times | images | ({"tags": set(values["tags"])} if "tags" in values else {})


def create_table():
    Post.create_table(wait=True)


def create(name, values):
    MODELS[name](**typed(values)).save()


def get(name, key):
    try:
        return MODELS[name].get(key["pk"], key["sk"]).attribute_values
    except DoesNotExist:
        return None


def hold(name, key):
    held.append(MODELS[name].get(key["pk"], key["sk"]))


def save_held():
    held.pop().save()


def update(name, key, values):
    model = MODELS[name]
    actions = [getattr(model, field).set(value) for field, value in typed(values).items()]
    model.get(key["pk"], key["sk"]).update(actions)


def posts_by(author, *ends):
    condition = Post.posted_at.between(*map(datetime.fromisoformat, ends)) if ends else None
    return [post.attribute_values for post in Post.by_author.query(author, condition)]


def posts_in(pk):
    return [post.attribute_values for post in Post.query(pk, Post.sk.startswith("POST#"))]


def plain(value):
    if isinstance(value, bytes):
        return value.hex()
    return sorted(value) if isinstance(value, set) else str(value)


for line in sys.stdin:
    call, *given = json.loads(line)
    try:
        reply = {"result": globals()[call](*given)}
    except Exception as error:
        reply = {"error": f"{type(error).__name__}: {error}"}
    print(json.dumps(reply, default=plain), flush=True)
