"""A root configuration that calls many modules, so that each slow command runs once."""

import json

from tests.terraform.cases import write_module

PROVIDER = {
    "region": "us-east-1",
    "skip_credentials_validation": True,
    "s3_use_path_style": True,
    "skip_metadata_api_check": True,
    "skip_requesting_account_id": True,
}


class Root:
    def __init__(self, tofu, endpoint, folder):
        self.tofu = tofu
        self.endpoints = dict.fromkeys(
            ["appautoscaling", "dynamodb", "iam", "kms", "lambda", "s3", "s3control", "sts"],
            endpoint,
        )
        self.folder = folder

    def configure(self, modules, **blocks):
        """`modules` maps each call's name to the module's files and its variables."""
        for name, (files, _) in modules.items():
            write_module(self.folder / name, files)
        configuration = {
            "provider": {"aws": {**PROVIDER, "endpoints": self.endpoints}},
            "module": {
                name: {"source": f"./{name}", **variables}
                for name, (_, variables) in modules.items()
            },
            "output": {name: {"value": f"${{module.{name}}}"} for name in modules},
            **blocks,
        }
        (self.folder / "root.tf.json").write_text(json.dumps(configuration))
        # With a plugin folder, init asks no registry.
        self.succeed("init", f"-plugin-dir={self.folder}")

    def run(self, *arguments):
        return self.tofu(self.folder, *arguments)

    def succeed(self, *arguments):
        result = self.run(*arguments)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def outputs(self):
        state = json.loads((self.folder / "terraform.tfstate").read_text(encoding="utf-8"))
        return {name: output["value"] for name, output in state["outputs"].items()}
