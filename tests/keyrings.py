"""The AWS Encryption SDK's keyrings, without AWS."""

from functools import cache


@cache
def providers():
    from aws_cryptographic_material_providers.mpl import AwsCryptographicMaterialProviders
    from aws_cryptographic_material_providers.mpl.config import MaterialProvidersConfig

    return AwsCryptographicMaterialProviders(MaterialProvidersConfig())


def raw_keyring(secret=b"k" * 32):
    from aws_cryptographic_material_providers.mpl import models

    algorithm = models.AesWrappingAlg.ALG_AES256_GCM_IV12_TAG16
    given = models.CreateRawAesKeyringInput(
        key_namespace="tests", key_name="one", wrapping_key=secret, wrapping_alg=algorithm
    )
    return providers().create_raw_aes_keyring(given)


def both_keyrings(new, old):
    """Encrypts under the two keys, and decrypts under either."""
    from aws_cryptographic_material_providers.mpl.models import CreateMultiKeyringInput

    given = CreateMultiKeyringInput(generator=new, child_keyrings=[old])
    return providers().create_multi_keyring(given)
