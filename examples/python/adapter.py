"""A Fenceline model adapter for an OpenAI-compatible Chat Completions server."""

import argparse
import asyncio
import functools
import hmac
import os
import sys
from collections.abc import Callable
from urllib.parse import urlsplit

import grpc
import httpx
from chat import IMAGE_TYPES, Rejected, rejection, reply_chunks, request_body
from fenceline.v1 import model_pb2 as model
from fenceline.v1.content_pb2 import ArtifactRef
from fenceline.v1.model_context_pb2 import FenceRequest, ReadRequest
from fenceline.v1.model_context_pb2_grpc import ModelContextServiceStub
from fenceline.v1.model_info_pb2 import ModelInfo
from fenceline.v1.model_pb2_grpc import ModelServiceServicer, add_ModelServiceServicer_to_server
from grpc import StatusCode

HOLD_SECONDS = 15 * 60
MAX_HELD_REPLIES = 10_000


@functools.lru_cache
def context_stub(url: str) -> ModelContextServiceStub:
    address = urlsplit(url)
    if address.scheme == "https":
        return ModelContextServiceStub(grpc.aio.secure_channel(address.netloc, grpc.ssl_channel_credentials()))
    # gRPC's default backoff would miss a restarted host for up to two minutes.
    return ModelContextServiceStub(grpc.aio.insecure_channel(address.netloc, [("grpc.max_reconnect_backoff_ms", 500)]))


class Host:
    """ModelContextService, under the grant of one Send or Lookup."""

    def __init__(self, grant: model.ContextGrant):
        self.stub = context_stub(grant.url)
        self.auth = [("authorization", f"Bearer {grant.token}")]

    async def fence(self) -> None:
        await self.ask(lambda: self.stub.Fence(FenceRequest(), metadata=self.auth))

    async def read(self, ref: ArtifactRef) -> bytes:
        async def download() -> bytes:
            return b"".join([piece.data async for piece in self.stub.Read(ReadRequest(ref=ref), metadata=self.auth)])

        return await self.ask(download)

    async def ask(self, call: Callable):
        for tries_left in reversed(range(120)):
            try:
                return await call()
            except grpc.RpcError as error:
                if error.code() == StatusCode.FAILED_PRECONDITION:
                    raise Rejected(model.REJECTION_REASON_STALE_EPOCH, error.details()) from None
                if error.code() in (StatusCode.NOT_FOUND, StatusCode.DATA_LOSS):
                    raise Rejected(model.REJECTION_REASON_CONTENT_UNSUPPORTED, error.details()) from None
                if error.code() != StatusCode.UNAVAILABLE or not tries_left:
                    raise
            await asyncio.sleep(0.25)


class Adapter(ModelServiceServicer):
    def __init__(self, name: str, token: str, base_url: str, api_key: str):
        self.name, self.token, self.api_key = name, token, api_key
        # httpx neither retries nor follows redirects. With no connection limit, nothing queues after the fence.
        self.http = httpx.AsyncClient(
            base_url=base_url,
            headers={"authorization": f"Bearer {api_key}"} if api_key else {},
            limits=httpx.Limits(max_connections=None),
            timeout=httpx.Timeout(HOLD_SECONDS, connect=10),
        )
        self.running: dict[str, asyncio.Task] = {}
        self.held: dict[str, model.LookupResponse] = {}

    async def GetInfo(self, request, call):
        await self.authenticate(call)
        info = ModelInfo(name=self.name, adapter="python-chat", accepts=IMAGE_TYPES, lookup=True)
        return model.GetInfoResponse(info=info)

    async def Send(self, request, call):
        await self.authenticate(call)
        request_id = request.request_id
        if request_id in self.running or request_id in self.held:
            await call.abort(StatusCode.ALREADY_EXISTS, "This request was already sent")
        # gRPC cancels this handler when the host goes away. A task of its own reads on.
        chunks = asyncio.Queue()
        task = self.running[request_id] = asyncio.create_task(self.generate(request, chunks.put_nowait))
        task.add_done_callback(lambda _: (self.hold(request_id), chunks.put_nowait(None)))
        while (chunk := await chunks.get()) is not None:
            yield chunk
        if task.cancelled():
            await call.abort(StatusCode.CANCELLED, "The request was cancelled")
        if error := task.exception():
            await call.abort(StatusCode.UNKNOWN, self.redact(repr(error)))

    async def Lookup(self, request, call):
        await self.authenticate(call)
        try:
            await Host(request.context).fence()
        except Rejected:
            return model.LookupResponse(status=model.LOOKUP_STATUS_STALE_EPOCH)
        if request.request_id in self.running:
            return model.LookupResponse(status=model.LOOKUP_STATUS_RUNNING)
        return self.held.get(request.request_id, model.LookupResponse(status=model.LOOKUP_STATUS_UNKNOWN))

    async def Cancel(self, request, call):
        await self.authenticate(call)
        if task := self.running.get(request.request_id):
            task.cancel()
        return model.CancelResponse()

    async def generate(self, request: model.SendRequest, emit: Callable) -> model.LookupResponse:
        """Makes the one provider request, and returns what a later Lookup should hear."""
        host, parts = Host(request.context), []
        try:
            body = await request_body(self.name, model.Prompt.FromString(request.prompt), host.read)
            post = self.http.build_request("POST", "chat/completions", json=body)
            await host.fence()
            try:
                response = await self.http.send(post, stream=True)
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                raise Rejected(model.REJECTION_REASON_SERVER_ERROR, f"Cannot connect: {error!r}") from None
            try:
                if response.status_code != 200:
                    await response.aread()
                    raise rejection(response.status_code, response.text, response.headers)
                async for chunk in reply_chunks(response):
                    emit(chunk)
                    if chunk.HasField("part"):
                        parts.append(chunk.part)
                return model.LookupResponse(status=model.LOOKUP_STATUS_FOUND, parts=parts, done=chunk.done)
            finally:
                await response.aclose()
        except Rejected as error:
            error.rejection.message = self.redact(error.rejection.message)
            emit(model.ModelChunk(rejected=error.rejection))
            return model.LookupResponse(status=model.LOOKUP_STATUS_NOT_FOUND_FINAL)

    def hold(self, request_id: str) -> None:
        task = self.running.pop(request_id)
        lost = task.cancelled() or task.exception()
        self.held[request_id] = model.LookupResponse(status=model.LOOKUP_STATUS_UNKNOWN) if lost else task.result()
        asyncio.get_running_loop().call_later(HOLD_SECONDS, self.held.pop, request_id, None)
        if len(self.held) > MAX_HELD_REPLIES:
            del self.held[next(iter(self.held))]

    async def authenticate(self, call: grpc.aio.ServicerContext) -> None:
        presented = dict(call.invocation_metadata()).get("authorization", "")
        if not hmac.compare_digest(presented.encode(), f"Bearer {self.token}".encode()):
            await call.abort(StatusCode.UNAUTHENTICATED, "The bearer token is missing or wrong")

    def redact(self, message: str) -> str:
        return (message.replace(self.api_key, "[key]") if self.api_key else message)[:1000]


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="the upstream's name for the model")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=7500)
    args = parser.parse_args()
    token = os.environ.get("FENCELINE_ADAPTER_TOKEN") or sys.exit("Set FENCELINE_ADAPTER_TOKEN")
    base_url = os.environ.get("OPENAI_BASE_URL") or sys.exit("Set OPENAI_BASE_URL")

    # Replies are held in memory, so a second process must not share the port.
    server = grpc.aio.server(options=[("grpc.max_receive_message_length", 256 << 20), ("grpc.so_reuseport", 0)])
    adapter = Adapter(args.model, token, base_url, os.environ.get("OPENAI_API_KEY", ""))
    add_ModelServiceServicer_to_server(adapter, server)
    port = server.add_insecure_port(f"{args.host}:{args.port}")
    await server.start()
    print(f"The adapter is listening on http://{args.host}:{port}", flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    asyncio.run(main())
