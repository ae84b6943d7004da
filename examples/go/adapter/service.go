package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"connectrpc.com/connect"
	pb "example.com/fenceline/gen/fenceline/v1"
)

// How long a request may last, and how long its reply is then held for Lookup.
const hold = 15 * time.Minute

// adapter implements ModelService.
type adapter struct {
	upstream upstream
	mu       sync.Mutex
	flights  map[string]*flight
}

type flight struct {
	cancel  context.CancelFunc
	outcome *pb.LookupResponse
}

func (a *adapter) GetInfo(context.Context, *connect.Request[pb.GetInfoRequest]) (*connect.Response[pb.GetInfoResponse], error) {
	info := &pb.ModelInfo{Name: a.upstream.model, Adapter: "go-chat", Accepts: imageTypes, Lookup: true}
	return connect.NewResponse(&pb.GetInfoResponse{Info: info}), nil
}

func (a *adapter) Send(call context.Context, request *connect.Request[pb.SendRequest], stream *connect.ServerStream[pb.ModelChunk]) error {
	// The provider's request does not end with the call: a dropped stream only means that the host is gone.
	ctx, cancel := context.WithTimeout(context.Background(), hold)
	defer cancel()
	id := request.Msg.RequestId
	if !a.begin(id, cancel) {
		return connect.NewError(connect.CodeAlreadyExists, errors.New("this request was already sent"))
	}

	outcome := &pb.LookupResponse{Status: pb.LookupStatus_LOOKUP_STATUS_FOUND}
	defer func() { a.end(id, outcome) }()
	err := a.upstream.generate(ctx, request.Msg.Prompt, newHost(call, request.Msg.Context), func(chunk *pb.ModelChunk) {
		if part := chunk.GetPart(); part != nil {
			outcome.Parts = append(outcome.Parts, part)
		}
		outcome.Done = chunk.GetDone()
		_ = stream.Send(chunk) // Fails once the host is gone; its successor will look the reply up.
	})

	var refusal *rejected
	switch {
	case err == nil:
		return nil
	case errors.As(err, &refusal):
		outcome = &pb.LookupResponse{Status: pb.LookupStatus_LOOKUP_STATUS_NOT_FOUND_FINAL}
		refusal.Message = a.upstream.redact(refusal.Message)
		return stream.Send(&pb.ModelChunk{Kind: &pb.ModelChunk_Rejected{Rejected: refusal.Rejection}})
	default:
		outcome = &pb.LookupResponse{Status: pb.LookupStatus_LOOKUP_STATUS_UNKNOWN}
		return errors.New(a.upstream.redact(err.Error()))
	}
}

func (a *adapter) Lookup(call context.Context, request *connect.Request[pb.LookupRequest]) (*connect.Response[pb.LookupResponse], error) {
	var stale *rejected
	if err := newHost(call, request.Msg.Context).fence(); errors.As(err, &stale) {
		return connect.NewResponse(&pb.LookupResponse{Status: pb.LookupStatus_LOOKUP_STATUS_STALE_EPOCH}), nil
	} else if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if flight := a.flights[request.Msg.RequestId]; flight != nil {
		return connect.NewResponse(flight.outcome), nil
	}
	return connect.NewResponse(&pb.LookupResponse{Status: pb.LookupStatus_LOOKUP_STATUS_UNKNOWN}), nil
}

func (a *adapter) Cancel(_ context.Context, request *connect.Request[pb.CancelRequest]) (*connect.Response[pb.CancelResponse], error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if flight := a.flights[request.Msg.RequestId]; flight != nil {
		flight.cancel()
	}
	return connect.NewResponse(&pb.CancelResponse{}), nil
}

func (a *adapter) begin(id string, cancel context.CancelFunc) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.flights[id] != nil {
		return false
	}
	a.flights[id] = &flight{cancel: cancel, outcome: &pb.LookupResponse{Status: pb.LookupStatus_LOOKUP_STATUS_RUNNING}}
	return true
}

func (a *adapter) end(id string, outcome *pb.LookupResponse) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.flights[id].outcome = outcome
	time.AfterFunc(hold, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.flights, id)
	})
}
