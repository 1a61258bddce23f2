"""Stands in for the AWS Encryption SDK, whose 4 ms a call would be most of a step's time.

Like the SDK's, a message is new each time, and shows its context. test_encryption.py uses the SDK.
"""

import json
import os
from unittest.mock import patch


class Keyring:
    on_decrypt = None


def in_place_of_the_sdk():
    return patch.multiple(
        "aws_encryption_sdk.EncryptionSDKClient", encrypt=_encrypt, decrypt=_decrypt
    )


def contents(message):
    """The plain text and the encryption context."""
    context, plain, _ = json.loads(message[1:])
    return plain.encode(), context


def _encrypt(_client, source, keyring, encryption_context):
    parts = encryption_context, source.decode(), os.urandom(12).hex()
    return b"\x02" + json.dumps(parts).encode(), None


def _decrypt(_client, source, keyring, encryption_context):
    plain, context = contents(source)
    assert context == encryption_context, "a ciphertext was opened for another item or attribute"
    return plain, None
