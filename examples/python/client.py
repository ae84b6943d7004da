"""Runs an agent whose tool lives in this process and needs a person's approval."""

import argparse
import json
import os
import sys
import time
import uuid
from collections.abc import Iterator
from urllib.parse import urlsplit

import grpc
from fenceline.v1 import agent_pb2 as agent
from fenceline.v1 import run_pb2, settings_pb2
from fenceline.v1.agent_pb2_grpc import AgentServiceStub
from fenceline.v1.event_pb2 import PermissionRequest, StopReason

AUTH = [("authorization", f"Bearer {os.environ['FENCELINE_TOKEN']}")]
# It dies with this process, which is how the server knows that a call is in doubt.
EXECUTOR_ID = str(uuid.uuid4())
MAX_RECONNECTS = 20

REFUND = settings_pb2.ToolSpec(
    name="refund",
    description="Refund an order",
    input_schema_json=json.dumps(
        {"type": "object", "properties": {"orderId": {"type": "string"}}, "required": ["orderId"]}
    ),
    dangerous=True,
)

# What the built-in `scripted` model says. After it, the model echoes the tool's answer.
SCRIPT = [{"text": "I will refund that order.", "toolCalls": [{"tool": "refund", "input": {"orderId": "17"}}]}]


def refund(arguments: dict) -> str:
    return f"Order {arguments['orderId']} is refunded."


def frames(stub: AgentServiceStub, request: agent.RunAgentRequest, drop_once: bool) -> Iterator[agent.RunFrame]:
    """Yields each event of a run exactly once, across as many streams as it takes."""
    run_id, cursor, failures = "", "", 0
    while True:
        if run_id:
            watch = agent.WatchRunRequest(run_id=run_id, after=cursor, executor_id=EXECUTOR_ID, reconnecting=True)
            stream = stub.WatchRun(watch, metadata=AUTH)
        else:
            # Safe to repeat: the same request_id streams the same run.
            stream = stub.RunAgent(request, metadata=AUTH)
        try:
            for frame in stream:
                run_id, cursor, failures = frame.accepted.run_id or run_id, frame.cursor or cursor, 0
                yield frame
                if frame.event.WhichOneof("kind") in ("done", "error"):
                    return
                if drop_once and frame.event.HasField("text_delta"):
                    drop_once = False
                    break
        except grpc.RpcError as error:
            failures += 1
            if error.code() != grpc.StatusCode.UNAVAILABLE or failures > MAX_RECONNECTS:
                raise
            time.sleep(0.5)
        finally:
            stream.cancel()
        print("(resuming)", file=sys.stderr)


def execute(dispatch: agent.Dispatch, run_id: str) -> agent.SubmitToolResultRequest:
    result = agent.SubmitToolResultRequest(run_id=run_id, call_id=dispatch.call_id, executor_id=EXECUTOR_ID)
    try:
        result.output_json = json.dumps(refund(json.loads(dispatch.input_json)))
    except Exception as error:
        result.error = str(error)
    return result


def ask(request: PermissionRequest, run_id: str) -> agent.DecidePermissionRequest:
    print(f"Allow {request.tool} {request.input_json}? [y/N]", flush=True)
    approved = sys.stdin.readline().strip() == "y"
    return agent.DecidePermissionRequest(run_id=run_id, call_id=request.id, approved=approved)


def deliver(rpc: grpc.UnaryUnaryMultiCallable, answer) -> None:
    for tries_left in reversed(range(MAX_RECONNECTS)):
        try:
            rpc(answer, metadata=AUTH)
            return
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
                return  # The answer came too late, and the stream says what happened instead.
            if error.code() != grpc.StatusCode.UNAVAILABLE or not tries_left:
                raise
        time.sleep(0.5)


def run(stub: AgentServiceStub, model: str, drop_once: bool) -> None:
    settings = settings_pb2.AgentSettings(
        model=model,
        params_json=json.dumps({"script": SCRIPT}) if model == "scripted" else None,
        tools=settings_pb2.ToolSet(tools=[REFUND]),
        permission=settings_pb2.PERMISSION_MODE_ASK,
        approver="the terminal",
    )
    request = agent.RunAgentRequest(
        request_id=str(uuid.uuid4()), prompt="Refund order 17", settings=settings, executor_id=EXECUTOR_ID
    )
    # A new stream repeats an open dispatch or question, so each answer is kept.
    results, decisions = {}, {}
    for frame in frames(stub, request, drop_once):
        event = frame.event
        match event.WhichOneof("kind") or frame.WhichOneof("kind"):
            case "accepted":
                run_id = frame.accepted.run_id
            case "dispatch":
                call_id = frame.dispatch.call_id
                if call_id not in results:
                    results[call_id] = execute(frame.dispatch, run_id)
                deliver(stub.SubmitToolResult, results[call_id])
            case "waiting" if frame.waiting.reason == run_pb2.WAIT_REASON_APPROVAL:
                question = frame.waiting.permission_request
                if question.id not in decisions:
                    decisions[question.id] = ask(question, run_id)
                deliver(stub.DecidePermission, decisions[question.id])
            case "step_start" if event.step_start.attempt > 1:
                print("\n(disregard this step's text so far)")
            case "text_delta":
                print(event.text_delta.delta, end="", flush=True)
            case "tool_call":
                print(f"\nCalling {event.tool_call.tool}")
            case "done":
                print(f"\n{StopReason.Name(event.done.stop_reason)}")
            case "error":
                sys.exit(f"{event.error.code}: {event.error.message}")


def connect(url: str) -> grpc.Channel:
    address = urlsplit(url)
    if address.scheme == "https":
        return grpc.secure_channel(address.netloc, grpc.ssl_channel_credentials())
    return grpc.insecure_channel(address.netloc)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="scripted")
    parser.add_argument("--drop", action="store_true", help="drop the stream once, to show that it resumes")
    args = parser.parse_args()
    with connect(os.environ.get("FENCELINE_URL", "http://127.0.0.1:7411")) as channel:
        try:
            run(AgentServiceStub(channel), args.model, args.drop)
        except grpc.RpcError as error:
            sys.exit(f"{error.code().name}: {error.details()}")
