"""Guards that share their partitions with items, and sort before them."""

from pydantic import BaseModel

from singletable import Key, Table, Unique
from tests.emit.report.shop_sample import items_of

table = Table("saas")
TENANT = "TENANT#{tenant}"


@table.entity(
    Key(TENANT, "USER#{user_id}"),
    unique={"email": Unique("{email:lower}", key=Key(TENANT, "EMAIL#{email:lower}"))},
)
class User(BaseModel):
    tenant: str
    user_id: str
    email: str


table.pattern("users", User, by=["tenant"])

USERS = [User(tenant=t, user_id=u, email=f"{u}@x") for t in ("t1", "t2") for u in ("u1", "u2")]
ITEMS = items_of(table, USERS) + [
    {"pk": {"S": f"TENANT#{user.tenant}"}, "sk": {"S": f"EMAIL#{user.email}"}} for user in USERS
]
