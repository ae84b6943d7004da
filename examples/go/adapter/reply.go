package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	pb "example.com/fenceline/gen/fenceline/v1"
)

var finishReasons = map[string]pb.FinishReason{
	"length":         pb.FinishReason_FINISH_REASON_TRUNCATED,
	"content_filter": pb.FinishReason_FINISH_REASON_REFUSED,
}

type event struct {
	Error   any
	Choices []struct {
		FinishReason string `json:"finish_reason"`
		Delta        delta
	}
	Usage *struct {
		Prompt     uint64 `json:"prompt_tokens"`
		Completion uint64 `json:"completion_tokens"`
		Details    struct {
			Cached *uint64 `json:"cached_tokens"`
		} `json:"prompt_tokens_details"`
	}
}

type delta struct {
	Content   string
	Reasoning string `json:"reasoning_content"`
	ToolCalls []struct {
		Index    int
		ID       string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

type reply struct {
	emit           func(*pb.ModelChunk)
	text, thinking strings.Builder
	calls          map[int]*pb.ToolCall
	finish         string
	usage          *pb.Usage
}

// readReply emits deltas as they come, then the parts and `done`. It fails if the reply is cut.
func readReply(body io.Reader, emit func(*pb.ModelChunk)) error {
	r := &reply{emit: emit, calls: map[int]*pb.ToolCall{}}
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, 32<<20)
	for lines.Scan() {
		data, isData := strings.CutPrefix(lines.Text(), "data:")
		if !isData || strings.TrimSpace(data) == "[DONE]" {
			continue
		}
		var event event
		if err := json.Unmarshal([]byte(data), &event); err != nil {
			return err
		}
		if event.Error != nil {
			if r.text.Len()+r.thinking.Len()+len(r.calls) == 0 {
				return rejection(500, data, "")
			}
			return errors.New(data)
		}
		r.add(event)
	}
	if lines.Err() != nil || r.finish == "" {
		return cmp.Or(lines.Err(), errors.New("the reply was cut short"))
	}
	r.end()
	return nil
}

func (r *reply) add(event event) {
	if usage := event.Usage; usage != nil {
		r.usage = &pb.Usage{OutputTokens: usage.Completion, CacheReadTokens: usage.Details.Cached}
		r.usage.InputTokens = usage.Prompt - min(usage.Prompt, r.usage.GetCacheReadTokens())
	}
	for _, choice := range event.Choices {
		r.finish = cmp.Or(choice.FinishReason, r.finish)
		if piece := choice.Delta.Reasoning; piece != "" {
			r.thinking.WriteString(piece)
			r.emit(&pb.ModelChunk{Kind: &pb.ModelChunk_ThinkingDelta{ThinkingDelta: piece}})
		}
		if piece := choice.Delta.Content; piece != "" {
			r.text.WriteString(piece)
			r.emit(&pb.ModelChunk{Kind: &pb.ModelChunk_TextDelta{TextDelta: piece}})
		}
		for _, piece := range choice.Delta.ToolCalls {
			call := cmp.Or(r.calls[piece.Index], &pb.ToolCall{})
			call.ProviderId, call.Tool = cmp.Or(piece.ID, call.ProviderId), cmp.Or(piece.Function.Name, call.Tool)
			call.InputJson += piece.Function.Arguments
			r.calls[piece.Index] = call
		}
	}
}

func (r *reply) end() {
	emitPart := func(part *pb.Part) { r.emit(&pb.ModelChunk{Kind: &pb.ModelChunk_Part{Part: part}}) }
	if r.thinking.Len() > 0 {
		emitPart(&pb.Part{Kind: &pb.Part_Reasoning{Reasoning: r.thinking.String()}})
	}
	if r.text.Len() > 0 {
		emitPart(&pb.Part{Kind: &pb.Part_Text{Text: r.text.String()}})
	}
	for _, index := range slices.Sorted(maps.Keys(r.calls)) {
		call := r.calls[index]
		call.InputJson = cmp.Or(call.InputJson, "{}")
		emitPart(&pb.Part{Kind: &pb.Part_ToolCall{ToolCall: call}})
	}
	reason := cmp.Or(finishReasons[r.finish], pb.FinishReason_FINISH_REASON_COMPLETE)
	r.emit(&pb.ModelChunk{Kind: &pb.ModelChunk_Done{Done: &pb.Completion{FinishReason: reason, Usage: r.usage}}})
}
