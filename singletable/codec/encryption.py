"""Seals and opens an item's encrypted attributes. All cryptography is the AWS Encryption SDK's."""

import json
import os
import threading
import weakref
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from singletable.codec.formed import Plaintext
from singletable.codec.slot import digest
from singletable.codec.wire import Item, Unstorable, Wire, as_returned, key_text, same
from singletable.codec.wire_json import to_plain
from singletable.errors import InvalidRequest, RequestFailed

# The encryption context, which a message holds in its header, in the clear.
ATTRIBUTE, PLACE = "singletable:attribute", "singletable:place"
KEYRING_FAILED = "KeyringFailed"
# By process, since a fork may copy one that is held, and by keyring.
_locks: dict[tuple[int, int], threading.Lock] = {}


def is_ciphertext(wire: Wire) -> bool:
    content = wire.get("B")
    return isinstance(content, bytes) and content[:1] == b"\x02" and PLACE.encode() in content[:999]


def is_keyring(value: object) -> bool:
    return hasattr(value, "on_decrypt")


def _lock_of(keyring: object) -> threading.Lock:
    """AWS's caching and KMS keyrings must not be used by two threads at once."""
    owner, lock = (os.getpid(), id(keyring)), threading.Lock()
    if _locks.setdefault(owner, lock) is lock:
        weakref.finalize(keyring, _locks.pop, owner, None)
    return _locks[owner]


class Cipher:
    """Its methods raise InvalidRequest without a keyring, and RequestFailed if that fails."""

    def __init__(self, key_names: Sequence[str], keyring: object) -> None:
        self._key_names = key_names
        self._keyring = keyring
        self.has_keyring = keyring is not None

    def sealed(self, item: Item, stored: Item | None = None, opened: Item | None = None) -> Item:
        """The item with its plaintext encrypted.

        What `stored` has at the same key, and `opened` shows to be equal, is not encrypted anew.
        """
        stays = stored and all(same(stored[name], item[name]) for name in self._key_names)
        sealed = dict(item)
        for name, wire in item.items():
            if not isinstance(wire.get("B"), Plaintext):
                continue
            if stored and opened and stays and opened.get(name) == wire:
                sealed[name] = stored[name]
            else:
                sealed[name] = {"B": self._call("encrypt", wire["B"].content, item, name)}
        return sealed

    def opened(self, item: Item, attributes: Iterable[str]) -> Item:
        """Raises Unstorable, with the attribute, for one that is damaged or was copied here."""
        opened = dict(item)
        for name in attributes:
            if is_ciphertext(item.get(name, {})):
                content = item[name]["B"]
                # The SDK refuses it too, but as it does when its keyring fails.
                if self._context(item, name)[PLACE].encode() not in content:
                    raise Unstorable("it was encrypted for another item or attribute", name)
                opened[name] = {"B": Plaintext(self._call("decrypt", content, item, name))}
        return opened

    def _context(self, item: Item, attribute: str) -> dict[str, str]:
        # A digest, since KMS logs the context and a key may name a person.
        key = [to_plain(as_returned(item[name])) for name in self._key_names]
        return {ATTRIBUTE: attribute, PLACE: digest(json.dumps([attribute, *key]))}

    def _call(self, action: str, source: bytes, item: Item, attribute: str) -> bytes:
        subject = f'"{attribute}" at {key_text({name: item[name] for name in self._key_names})}'
        if self._keyring is None:
            raise InvalidRequest(
                f"there is no keyring to {action} {subject}. Pass keyring= to the Database, the "
                'client or the Stream; a command takes the setting keyring = "module:name"'
            )
        from aws_encryption_sdk import exceptions
        from cryptography.exceptions import InvalidSignature, InvalidTag

        damage = (exceptions.SerializationError, exceptions.NotSupportedError)
        options = {"keyring": self._keyring, "encryption_context": self._context(item, attribute)}
        try:
            with _lock_of(self._keyring):
                result: bytes = getattr(self._client, action)(source=source, **options)[0]
        except Exception as error:
            if action == "decrypt" and isinstance(error, (*damage, InvalidSignature, InvalidTag)):
                raise Unstorable("its ciphertext is damaged", attribute) from None
            message = f"the keyring could not {action} {subject}: {error}"
            raise RequestFailed(message, KEYRING_FAILED) from error
        return result

    @cached_property
    def _client(self) -> Any:
        import logging

        import aws_encryption_sdk

        # It logs a traceback for each failure, which we raise as an error of our own.
        logging.getLogger("aws_encryption_sdk").addHandler(logging.NullHandler())
        return aws_encryption_sdk.EncryptionSDKClient()
