package main

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"

	pb "example.com/fenceline/gen/fenceline/v1"
	"google.golang.org/protobuf/proto"
)

var imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

type object = map[string]any

// requestBody turns an encoded Prompt into a Chat Completions request.
func requestBody(model string, encoded []byte, host host) ([]byte, error) {
	var prompt pb.Prompt
	if err := proto.Unmarshal(encoded, &prompt); err != nil {
		return nil, err
	}
	body := object{}
	if err := json.Unmarshal([]byte(cmp.Or(prompt.ParamsJson, "{}")), &body); err != nil {
		return nil, err
	}
	messages, err := chatMessages(&prompt, host)
	if err != nil {
		return nil, err
	}
	body["model"], body["messages"] = model, messages
	body["stream"], body["stream_options"] = true, object{"include_usage": true}
	var tools []object
	for _, tool := range prompt.Tools {
		schema := json.RawMessage(cmp.Or(tool.InputSchemaJson, `{"type": "object"}`))
		function := object{"name": tool.Name, "description": tool.Description, "parameters": schema}
		tools = append(tools, object{"type": "function", "function": function})
	}
	if tools != nil {
		body["tools"] = tools
	}
	return json.Marshal(body)
}

func chatMessages(prompt *pb.Prompt, host host) (messages []object, err error) {
	if prompt.SystemPrompt != "" {
		messages = append(messages, object{"role": "system", "content": prompt.SystemPrompt})
	}
	var userParts []*pb.Part
	for i, message := range prompt.Messages {
		switch message.Role {
		case pb.Role_ROLE_ASSISTANT:
			if slices.ContainsFunc(message.Parts, func(part *pb.Part) bool { return part.Opaque != nil }) {
				return nil, reject(pb.RejectionReason_REJECTION_REASON_CONTINUATION_UNSUPPORTED, "this adapter replays no opaque blocks")
			}
			messages = append(messages, assistantMessage(message.Parts))
		case pb.Role_ROLE_TOOL:
			result := message.Parts[0].GetToolResult()
			messages = append(messages, toolMessage(result))
			// A tool message holds only text, so its images follow the step's last result.
			for _, attachment := range result.Attachments {
				userParts = append(userParts, &pb.Part{Kind: &pb.Part_Attachment{Attachment: attachment}})
			}
			if i+1 < len(prompt.Messages) && prompt.Messages[i+1].Role == pb.Role_ROLE_TOOL {
				continue
			}
		default:
			userParts = message.Parts
		}
		if userParts != nil {
			content, err := userContent(userParts, host)
			if err != nil {
				return nil, err
			}
			messages, userParts = append(messages, object{"role": "user", "content": content}), nil
		}
	}
	return messages, nil
}

func userContent(parts []*pb.Part, host host) (content []object, err error) {
	for _, part := range parts {
		ref := part.GetAttachment().GetRef()
		if ref == nil {
			content = append(content, object{"type": "text", "text": part.GetText()})
			continue
		}
		if !slices.Contains(imageTypes, ref.MediaType) {
			return nil, reject(pb.RejectionReason_REJECTION_REASON_CONTENT_UNSUPPORTED, "this model cannot take "+ref.MediaType)
		}
		data, err := host.read(ref)
		if err != nil {
			return nil, err
		}
		url := "data:" + ref.MediaType + ";base64," + base64.StdEncoding.EncodeToString(data)
		content = append(content, object{"type": "image_url", "image_url": object{"url": url}})
	}
	return content, nil
}

func assistantMessage(parts []*pb.Part) object {
	var text string
	var calls []object
	for _, part := range parts {
		text += part.GetText()
		if call := part.GetToolCall(); call != nil {
			function := object{"name": call.Tool, "arguments": call.InputJson}
			calls = append(calls, object{"id": cmp.Or(call.ProviderId, call.Id), "type": "function", "function": function})
		}
	}
	message := object{"role": "assistant", "content": text}
	if calls != nil {
		message["tool_calls"] = calls
	}
	return message
}

func toolMessage(result *pb.ToolResult) object {
	text := result.GetOutputJson()
	if failure := result.GetError(); failure != nil {
		text = fmt.Sprintf("Error (%s): %s", failure.Code, failure.Message)
	} else {
		_ = json.Unmarshal([]byte(text), &text) // Unwraps a JSON string, and leaves any other value as it is.
	}
	return object{"role": "tool", "tool_call_id": cmp.Or(result.ProviderId, result.CallId), "content": text}
}
