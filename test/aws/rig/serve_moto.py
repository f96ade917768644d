"""Serve moto on loopback, with the resources of an expanded template.

It reads the template from the first line of its input, prints its URL, and
stops when its input closes. Moto's Step Functions invoke Lambda at MOTO_PORT.
"""

import copy
import json
import logging
import os
import secrets
import sys
from typing import Any

import boto3  # type: ignore[import-not-found,import-untyped,unused-ignore]
from moto.core.config import default_user_config  # type: ignore[import-not-found,unused-ignore]
from moto.dynamodb.models.table import Table  # type: ignore[import-not-found,unused-ignore]
from moto.server import ThreadedMotoServer  # type: ignore[import-not-found,unused-ignore]


def create(url: str, resource: dict[str, Any]) -> None:
    """Create one resource. Moto's own CloudFormation silently skips what it lacks."""

    def client(service: str) -> Any:
        return boto3.client(service, endpoint_url=url)

    name, properties = resource["Name"], resource.get("Properties", {})
    match resource["Type"]:
        case "AWS::DynamoDB::Table":
            shape = {key: properties[key] for key in ("AttributeDefinitions", "KeySchema", "BillingMode")}
            client("dynamodb").create_table(TableName=name, **shape)
        case "AWS::S3::Bucket":
            client("s3").create_bucket(Bucket=name)
        case "AWS::SecretsManager::Secret":
            value = secrets.token_hex(properties["GenerateSecretString"]["PasswordLength"] // 2)
            client("secretsmanager").create_secret(Name=name, SecretString=value)
        case "AWS::Scheduler::ScheduleGroup":
            client("scheduler").create_schedule_group(Name=name)
        case "AWS::StepFunctions::StateMachine":
            client("stepfunctions").create_state_machine(
                name=name, definition=properties["DefinitionString"], roleArn=properties["RoleArn"]
            )


def snapshot(table: Any, _memo: Any) -> Any:
    """Copy a table but not its items, which Cordon only ever replaces.

    Moto copies the table before each transaction, and a batch makes hundreds.
    """
    clone = copy.copy(table)
    clone.items = copy.copy(table.items)
    for partition, items in table.items.items():
        clone.items[partition] = dict(items)
    return clone


def main() -> None:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    default_user_config["stepfunctions"] = {"execute_state_machine": True}
    Table.__deepcopy__ = snapshot
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    url = "http://{}:{}".format(*server.get_host_and_port())
    for resource in json.loads(sys.stdin.readline()).values():
        create(url, resource)
    print(url, flush=True)
    sys.stdin.read()
    os._exit(0)  # an execution that waits for a token would keep the process alive


if __name__ == "__main__":
    main()
