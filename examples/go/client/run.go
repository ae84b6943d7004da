package main

import (
	"cmp"
	"context"
	"errors"
	"log"
	"time"

	"connectrpc.com/connect"
	pb "example.com/fenceline/gen/fenceline/v1"
	"example.com/fenceline/gen/fenceline/v1/fencelinev1connect"
)

const maxReconnects = 20

var errDropped = errors.New("the stream ended before the run")

type run struct {
	client   fencelinev1connect.AgentServiceClient
	request  *pb.RunAgentRequest
	dropOnce bool

	id, cursor string
	failures   int
	// A new stream repeats an open dispatch or question, so each answer is kept.
	results   map[string]*pb.SubmitToolResultRequest
	decisions map[string]*pb.DecidePermissionRequest
}

// follow handles each event of the run exactly once, across as many streams as it takes.
func (r *run) follow(ctx context.Context) error {
	for {
		err := r.readStream(ctx)
		r.failures++
		if !resumable(err) || r.failures > maxReconnects {
			return err
		}
		log.Println("(resuming)")
		time.Sleep(time.Duration(r.failures-1) * 50 * time.Millisecond)
	}
}

// A broken connection surfaces under several codes, but never as an error that the server sent.
func resumable(err error) bool {
	var rpcError *connect.Error
	broken := errors.As(err, &rpcError) && !connect.IsWireError(err)
	return broken || errors.Is(err, errDropped) || connect.CodeOf(err) == connect.CodeUnavailable
}

func (r *run) readStream(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := r.open(ctx)
	if err != nil {
		return err
	}
	for stream.Receive() {
		frame := stream.Msg()
		r.id, r.cursor, r.failures = cmp.Or(frame.GetAccepted().GetRunId(), r.id), cmp.Or(frame.Cursor, r.cursor), 0
		if err := r.handle(ctx, frame); err != nil || frame.GetEvent().GetDone() != nil {
			return err
		}
		if r.dropOnce && frame.GetEvent().GetTextDelta() != nil {
			r.dropOnce = false
			break
		}
	}
	return cmp.Or(stream.Err(), errDropped)
}

func (r *run) open(ctx context.Context) (*connect.ServerStreamForClient[pb.RunFrame], error) {
	if r.id == "" {
		// Safe to repeat: the same request_id streams the same run.
		return r.client.RunAgent(ctx, connect.NewRequest(r.request))
	}
	watch := &pb.WatchRunRequest{RunId: r.id, After: r.cursor, ExecutorId: executorID, Reconnecting: true}
	return r.client.WatchRun(ctx, connect.NewRequest(watch))
}
