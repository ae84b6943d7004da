package main

import (
	"context"
	"time"

	"connectrpc.com/connect"
	pb "example.com/fenceline/gen/fenceline/v1"
	"example.com/fenceline/gen/fenceline/v1/fencelinev1connect"
	"example.com/fenceline/internal/wire"
)

// host is ModelContextService under the grant of one Send or Lookup, and ends with that call.
type host struct {
	call   context.Context
	client fencelinev1connect.ModelContextServiceClient
}

func newHost(call context.Context, grant *pb.ContextGrant) host {
	bearer := wire.Bearer(grant.GetToken())
	return host{call, fencelinev1connect.NewModelContextServiceClient(bearer, grant.GetUrl(), connect.WithGRPC())}
}

func (h host) fence() error {
	return h.ask(func() error {
		_, err := h.client.Fence(h.call, connect.NewRequest(&pb.FenceRequest{}))
		return err
	})
}

func (h host) read(ref *pb.ArtifactRef) (data []byte, err error) {
	err = h.ask(func() error {
		stream, err := h.client.Read(h.call, connect.NewRequest(&pb.ReadRequest{Ref: ref}))
		if err != nil {
			return err
		}
		defer stream.Close()
		for data = nil; stream.Receive(); {
			data = append(data, stream.Msg().Data...)
		}
		return stream.Err()
	})
	return data, err
}

func (h host) ask(rpc func() error) error {
	err := rpc()
	for tries := 1; tries < 120 && connect.CodeOf(err) == connect.CodeUnavailable; tries++ {
		time.Sleep(250 * time.Millisecond)
		err = rpc()
	}
	switch connect.CodeOf(err) {
	case connect.CodeFailedPrecondition, connect.CodeCanceled:
		return reject(pb.RejectionReason_REJECTION_REASON_STALE_EPOCH, err.Error())
	case connect.CodeNotFound, connect.CodeDataLoss:
		return reject(pb.RejectionReason_REJECTION_REASON_CONTENT_UNSUPPORTED, err.Error())
	}
	return err
}
