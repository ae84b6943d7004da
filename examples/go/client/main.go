// Client runs an agent whose tool lives in this process and needs a person's approval.
package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"

	"connectrpc.com/connect"
	pb "example.com/fenceline/gen/fenceline/v1"
	"example.com/fenceline/gen/fenceline/v1/fencelinev1connect"
	"example.com/fenceline/internal/wire"
	"google.golang.org/protobuf/proto"
)

// It dies with this process, which is how the server knows that a call is in doubt.
var executorID = rand.Text()

var stdin = bufio.NewReader(os.Stdin)

var refundSpec = &pb.ToolSpec{
	Name:            "refund",
	Description:     "Refund an order",
	InputSchemaJson: `{"type": "object", "properties": {"orderId": {"type": "string"}}, "required": ["orderId"]}`,
	Dangerous:       true,
}

// What the built-in scripted model says. After it, the model echoes the tool's answer.
const script = `{"script": [
	{"text": "I will refund that order.", "toolCalls": [{"tool": "refund", "input": {"orderId": "17"}}]}
]}`

func refund(inputJSON string) (outputJSON []byte, err error) {
	var input struct{ OrderID string }
	if err := json.Unmarshal([]byte(inputJSON), &input); err != nil {
		return nil, err
	}
	return json.Marshal(fmt.Sprintf("Order %s is refunded.", input.OrderID))
}

func main() {
	model := flag.String("model", "scripted", "the model to run")
	drop := flag.Bool("drop", false, "drop the stream once, to show that it resumes")
	flag.Parse()
	log.SetFlags(0)

	url := cmp.Or(os.Getenv("FENCELINE_URL"), "http://127.0.0.1:7411")
	client := fencelinev1connect.NewAgentServiceClient(wire.Bearer(os.Getenv("FENCELINE_TOKEN")), url)
	settings := &pb.AgentSettings{
		Model:      model,
		Tools:      &pb.ToolSet{Tools: []*pb.ToolSpec{refundSpec}},
		Permission: pb.PermissionMode_PERMISSION_MODE_ASK.Enum(),
		Approver:   proto.String("the terminal"),
	}
	if *model == "scripted" {
		settings.ParamsJson = proto.String(script)
	}
	r := &run{
		client:    client,
		request:   &pb.RunAgentRequest{RequestId: rand.Text(), Prompt: "Refund order 17", Settings: settings, ExecutorId: executorID},
		dropOnce:  *drop,
		results:   map[string]*pb.SubmitToolResultRequest{},
		decisions: map[string]*pb.DecidePermissionRequest{},
	}
	if err := r.follow(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func (r *run) handle(ctx context.Context, frame *pb.RunFrame) (err error) {
	event := frame.GetEvent()
	switch {
	case frame.GetDispatch() != nil:
		_, err = r.client.SubmitToolResult(ctx, connect.NewRequest(r.execute(frame.GetDispatch())))
	case frame.GetWaiting().GetReason() == pb.WaitReason_WAIT_REASON_APPROVAL:
		_, err = r.client.DecidePermission(ctx, connect.NewRequest(r.ask(frame.GetWaiting().PermissionRequest)))
	case event.GetStepStart().GetAttempt() > 1:
		fmt.Println("\n(disregard this step's text so far)")
	case event.GetTextDelta() != nil:
		fmt.Print(event.GetTextDelta().Delta)
	case event.GetToolCall() != nil:
		fmt.Println("\nCalling", event.GetToolCall().Tool)
	case event.GetDone() != nil:
		fmt.Printf("\n%s\n", event.GetDone().StopReason)
	case event.GetError() != nil:
		err = fmt.Errorf("%s: %s", event.GetError().Code, event.GetError().Message)
	}
	if connect.CodeOf(err) == connect.CodeFailedPrecondition {
		return nil // The answer came too late, and the stream says what happened instead.
	}
	return err
}

func (r *run) execute(call *pb.Dispatch) *pb.SubmitToolResultRequest {
	if r.results[call.CallId] == nil {
		result := &pb.SubmitToolResultRequest{RunId: r.id, CallId: call.CallId, ExecutorId: executorID}
		if output, err := refund(call.InputJson); err != nil {
			result.Outcome = &pb.SubmitToolResultRequest_Error{Error: err.Error()}
		} else {
			result.Outcome = &pb.SubmitToolResultRequest_OutputJson{OutputJson: string(output)}
		}
		r.results[call.CallId] = result
	}
	return r.results[call.CallId]
}

func (r *run) ask(question *pb.PermissionRequest) *pb.DecidePermissionRequest {
	if r.decisions[question.Id] == nil {
		fmt.Printf("Allow %s %s? [y/N]\n", question.Tool, question.InputJson)
		answer, _ := stdin.ReadString('\n')
		approved := strings.TrimSpace(answer) == "y"
		r.decisions[question.Id] = &pb.DecidePermissionRequest{RunId: r.id, CallId: question.Id, Approved: approved}
	}
	return r.decisions[question.Id]
}
