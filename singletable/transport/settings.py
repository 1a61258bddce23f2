"""AWS's settings, found as boto3 finds them, but without the time that its session takes to load.

tests/transport/test_curl_settings.py holds the two together.
"""

import os
import re
import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from importlib.util import find_spec
from typing import Any, NamedTuple

from singletable.errors import Refusal, is_from_signal, raise_if_from_signal

COMMERCIAL = re.compile(r"(us|eu|ap|sa|ca|me|af|il|mx)-[a-z]+-[0-9]+")
# By their names in a profile. Each asks for something that only botocore does.
UNSUPPORTED = ("endpoint_discovery_enabled", "csm_enabled")
DEFAULT_PORTS = {"http": 80, "https": 443}


class Credentials(NamedTuple):
    access_key: str
    secret_key: str
    token: str | None = None
    account_id: str | None = None

    def __repr__(self) -> str:
        return f"Credentials({self.access_key!r}, …)"


class Route(NamedTuple):
    url: str
    signing_region: str
    proxy: str  # empty for none
    ca_bundle: str
    user_agent: str

    def __repr__(self) -> str:
        return f"Route({self.url!r}, …)"  # the proxy's URL may hold a password


def _refusal(code: str, message: str) -> Refusal:
    return Refusal(message, code, "final", 1)


def _from_botocore(call: Callable[[], Any]) -> Any:
    from botocore.exceptions import BotoCoreError, ClientError

    earlier = sys.exception()
    try:
        return call()
    except (BotoCoreError, ClientError) as error:
        raise_if_from_signal(error, earlier)
        raise _refusal(type(error).__name__, str(error)) from error


class Settings:
    """Each is looked up when it is first needed. Raises Refusal."""

    def __init__(self, region: str | None, endpoint_url: str | None) -> None:
        self._region, self._endpoint_url = region, endpoint_url
        self._fixed: Credentials | None = None
        self._refreshing: Any = None

    @cached_property
    def _default_session(self) -> Any:
        """What `boto3.setup_default_session` has set must hold here too."""
        return getattr(getattr(sys.modules.get("boto3"), "DEFAULT_SESSION", None), "_session", None)

    @cached_property
    def _files(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        """The whole configuration, and the profile in it."""
        if session := self._default_session:
            return _from_botocore(lambda: session.full_config), _from_botocore(
                session.get_scoped_config
            )
        name = os.environ.get("AWS_DEFAULT_PROFILE") or os.environ.get("AWS_PROFILE")
        config, keys = (
            os.path.expanduser(os.path.expandvars(os.environ.get(variable, f"~/.aws/{file}")))
            for variable, file in (
                ("AWS_CONFIG_FILE", "config"),
                ("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
            )
        )
        whole: dict[str, Any] = {}
        profiles: list[Mapping[str, Any]] = []
        if os.path.isfile(config) or os.path.isfile(keys):
            from botocore.configloader import load_config, raw_config_parse

            whole = _from_botocore(lambda: load_config(config)) if os.path.isfile(config) else {}
            more = _from_botocore(lambda: raw_config_parse(keys)) if os.path.isfile(keys) else {}
            profiles = [
                each[name or "default"]
                for each in (whole.get("profiles", {}), more)
                if (name or "default") in each
            ]
        if name and not profiles:
            raise _refusal("ProfileNotFound", f"The config profile ({name}) could not be found")
        return whole, {key: value for each in profiles for key, value in each.items()}

    def _setting(self, name: str, variable: str | None = None) -> str | None:
        return os.environ.get(variable or f"AWS_{name.upper()}") or self._files[1].get(name)

    def _is_on(self, name: str) -> bool:
        # Even an empty variable overrules the profile.
        given = os.environ.get(f"AWS_{name.upper()}")
        return str(self._files[1].get(name) if given is None else given).lower() == "true"

    @cached_property
    def region(self) -> str | None:
        if self._region is None and self._default_session:
            return (
                _from_botocore(lambda: self._default_session.get_config_variable("region")) or None
            )
        return self._region or self._setting("region", "AWS_DEFAULT_REGION")

    @property
    def may_block(self) -> bool:
        """Whether `credentials` may wait for a file, a program or the network."""
        if self._refreshing is not None:
            return bool(self._refreshing.refresh_needed())
        return self._fixed is None and bool(self._default_session or not _in_environment())

    def credentials(self) -> Credentials:
        if self._fixed is None and self._refreshing is None:
            self._find_credentials()
        if self._fixed is not None:
            return self._fixed
        try:
            return Credentials(*_from_botocore(self._refreshing.get_frozen_credentials))
        except RuntimeError as error:  # its word for new ones that have expired too
            if is_from_signal(error):
                raise
            raise _refusal("CredentialRetrievalError", str(error)) from error

    def _find_credentials(self) -> None:
        if not self._default_session and (found := _in_environment()):
            self._fixed = found
            return
        import botocore.session

        session = self._default_session or botocore.session.Session()
        # As making a client does, so that STS is asked in this region. It has no public setter.
        session._last_client_region_used = self.region
        chain = _from_botocore(session.get_credentials)
        if chain is None:
            raise _refusal("NoCredentialsError", "Unable to locate credentials")
        if hasattr(chain, "refresh_needed"):
            self._refreshing = chain
        else:
            self._fixed = Credentials(*chain.get_frozen_credentials())

    @cached_property
    def route(self) -> Route:
        if not (region := self.region):
            raise _refusal("NoRegionError", "You must specify a region.")
        if not re.fullmatch(r"[A-Za-z0-9-]{1,63}", region) or "fips" in region:
            raise _refusal(
                "InvalidRegionError", f"{region!r} is not a region that CurlClient can use"
            )
        for name in filter(self._is_on, UNSUPPORTED):
            raise _refusal(
                "UnsupportedSetting", f"CurlClient cannot honour {name}; unset it, or use boto3"
            )
        url, signing_region = self._endpoint(region)
        if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url):
            raise _refusal(
                "InvalidEndpoint", "the endpoint must be a plain http:// or https:// URL"
            )
        bundle = (
            self._setting("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE") or _usual_bundle()
        )
        if url.startswith("https") and not os.path.exists(bundle):
            raise _refusal("SSLError", f"the CA bundle {bundle} does not exist")
        application = re.sub(r"[^\w.+-]", "-", self._setting("sdk_ua_app_id") or "", flags=re.ASCII)
        agent = f"singletable app/{application}" if application else "singletable"
        return Route(url, signing_region, _proxy_for(url), bundle, agent)

    def _endpoint(self, region: str) -> tuple[str, str]:
        given = self._configured_url() if self._endpoint_url is None else self._endpoint_url
        if given is not None:
            return given, region
        fips, dual_stack = self._is_on("use_fips_endpoint"), self._is_on("use_dualstack_endpoint")
        mode = self._setting("account_id_endpoint_mode") or "preferred"
        account = None if mode == "disabled" else self.credentials().account_id
        is_usual = mode in ("preferred", "disabled") and re.fullmatch(r"[0-9]*", account or "")
        if is_usual and COMMERCIAL.fullmatch(region) and not (fips or dual_stack):
            return (
                f"https://{f'{account}.ddb' if account else 'dynamodb'}.{region}.amazonaws.com",
                region,
            )
        if mode not in ("preferred", "disabled", "required"):
            raise _refusal("InvalidConfigError", f"account_id_endpoint_mode cannot be {mode!r}")
        from botocore.endpoint_provider import EndpointProvider
        from botocore.loaders import create_loader

        loader = create_loader()
        rules = EndpointProvider(
            loader.load_service_model("dynamodb", "endpoint-rule-set-1"),
            loader.load_data("partitions"),
        )
        asked = {
            "Region": region,
            "UseFIPS": fips,
            "UseDualStack": dual_stack,
            "AccountId": account,
            "AccountIdEndpointMode": mode,
        }
        found = _from_botocore(
            lambda: rules.resolve_endpoint(**{k: v for k, v in asked.items() if v is not None})
        )
        scheme, *_ = found.properties.get("authSchemes", [{}])
        return found.url, scheme.get("signingRegion", region)

    def _configured_url(self) -> str | None:
        if self._is_on("ignore_configured_endpoint_urls"):
            return None
        if url := os.environ.get("AWS_ENDPOINT_URL_DYNAMODB") or os.environ.get("AWS_ENDPOINT_URL"):
            return url
        whole, profile = self._files
        services = (
            whole.get("services", {}).get(profile["services"]) if "services" in profile else {}
        )
        if services is None:
            raise _refusal(
                "InvalidConfigError", f"the services {profile['services']} are not defined"
            )
        return (
            services.get("dynamodb", {}).get("endpoint_url") or profile.get("endpoint_url") or None
        )


def _in_environment() -> Credentials | None:
    """Those that need nothing of botocore's chain, in which the environment comes first."""
    get = os.environ.get
    key, secret = get("AWS_ACCESS_KEY_ID"), get("AWS_SECRET_ACCESS_KEY")
    if not (key and secret) or get("AWS_CREDENTIAL_EXPIRATION"):
        return None
    token = get("AWS_SECURITY_TOKEN") or get("AWS_SESSION_TOKEN")
    return Credentials(key, secret, token or None, get("AWS_ACCOUNT_ID") or None)


def _usual_bundle() -> str:
    """certifi's if it is installed, and otherwise botocore's own."""
    package = find_spec("certifi") or find_spec("botocore")
    return os.path.join(os.path.dirname((package and package.origin) or ""), "cacert.pem")


def _proxy_for(url: str) -> str:
    # Elsewhere the system has settings of its own. urllib is slow to import.
    if sys.platform == "linux" and not any(
        name.lower().endswith("_proxy") and name.lower() != "no_proxy" for name in os.environ
    ):
        return ""
    from urllib.request import getproxies, proxy_bypass

    scheme, _, host, *_ = url.split("/")
    proxy = None if proxy_bypass(host) else getproxies().get(scheme.removesuffix(":"))
    return _in_full(proxy) if proxy else ""


def _in_full(proxy: str) -> str:
    """With the scheme and port that botocore assumes. libcurl's own default port is 1080."""
    scheme, rest = proxy.split("://", 1) if "://" in proxy else ("http", proxy.removeprefix("//"))
    authority, slash, path = rest.partition("/")
    if scheme in DEFAULT_PORTS and not re.search(r":[0-9]+$", authority):
        authority = f"{authority.removesuffix(':')}:{DEFAULT_PORTS[scheme]}"
    return f"{scheme}://{authority}{slash}{path}"
