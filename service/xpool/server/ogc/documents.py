"""What only OGC clients send and receive."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from xpool.errors import either
from xpool.schema.documents import Link
from xpool.schema.request import Process


class LandingPage(BaseModel):
    title: str
    description: str
    links: list[Link]


class Conformance(BaseModel):
    conformsTo: list[str]


class ProcessSummary(BaseModel):
    id: Process
    title: str
    description: str
    version: str
    jobControlOptions: list[str] = ["async-execute", "dismiss"]
    outputTransmission: list[str] = ["reference"]
    links: list[Link]


class ProcessList(BaseModel):
    processes: list[ProcessSummary]
    links: list[Link]


class OutputDescription(BaseModel):
    title: str
    description: str
    schema_: dict[str, Any] = Field(serialization_alias="schema")


class InputDescription(OutputDescription):
    minOccurs: int
    maxOccurs: int | Literal["unbounded"]


class ProcessDescription(ProcessSummary):
    inputs: dict[str, InputDescription]
    outputs: dict[str, OutputDescription]


class OutputFormat(BaseModel):
    mediaType: str | None = Field(None, description="Another way to give the input format.")


class OutputRequest(BaseModel):
    format: OutputFormat = OutputFormat()
    transmissionMode: Literal["reference"] = "reference"


class SubscriberRequest(BaseModel):
    """URLs that get a POST. Each must lie under one of the service's --allow-subscriber."""

    model_config = ConfigDict(extra="forbid")

    inProgressUri: str | None = Field(None, description="Gets the job's document as it starts.")
    successUri: str | None = Field(None, description="Gets the job's results.")
    failedUri: str | None = Field(None, description="Gets a problem if it fails or is cancelled.")

    @model_validator(mode="before")
    @classmethod
    def _names_urls(cls, given: Any) -> Any:
        if not (
            isinstance(given, dict) and {*given} <= {*cls.model_fields} and any(given.values())
        ):
            raise ValueError(f"Give an object with {either(cls.model_fields)}, and nothing else")
        return given


class Execution(BaseModel):
    """A request to execute a process."""

    model_config = ConfigDict(extra="forbid")

    inputs: dict[str, Any] = Field(
        {},
        description="As in POST /jobs. A value may be wrapped as {'value': ...}, "
        "and data may be named as {'href': ...}.",
        examples=[{"source": "sst.nc", "window": 2}],
    )
    outputs: dict[Literal["result", "target"], OutputRequest] = {}
    response: Literal["raw", "document"] = Field(
        "raw", description="The job's results are then a Link header, or a JSON document."
    )
    subscriber: SubscriberRequest | None = None
    mode: Literal["auto", "async", "sync"] = Field(
        "auto", description="Sent by older clients. Every job is asynchronous."
    )
