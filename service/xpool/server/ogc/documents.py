"""What only OGC clients send and receive."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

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
    maxOccurs: int = 1


class ProcessDescription(ProcessSummary):
    inputs: dict[str, InputDescription]
    outputs: dict[str, OutputDescription]


class OutputFormat(BaseModel):
    mediaType: str | None = Field(None, description="Another way to give the input format.")


class OutputRequest(BaseModel):
    format: OutputFormat = OutputFormat()
    transmissionMode: Literal["reference"] = "reference"


class Execution(BaseModel):
    """A request to execute a process."""

    model_config = ConfigDict(extra="forbid")

    inputs: dict[str, Any] = Field(
        {},
        description="As in POST /jobs. A value may be wrapped as {'value': ...}, "
        "and data may be named as {'href': ...}.",
        examples=[{"source": "sst.nc", "window": 2}],
    )
    outputs: dict[Literal["result"], OutputRequest] = {}
    response: Literal["raw", "document"] = Field(
        "raw", description="The job's results are then a Link header, or a JSON document."
    )
    mode: Literal["auto", "async", "sync"] = Field(
        "auto", description="Sent by older clients. Every job is asynchronous."
    )
