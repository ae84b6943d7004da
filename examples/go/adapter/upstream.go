package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"

	pb "example.com/fenceline/gen/fenceline/v1"
)

type upstream struct{ model, baseURL, apiKey string }

// generate makes the one provider request. An error other than *rejected leaves the outcome unknown.
func (u upstream) generate(ctx context.Context, prompt []byte, host host, emit func(*pb.ModelChunk)) error {
	body, err := requestBody(u.model, prompt, host)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, "POST", strings.TrimSuffix(u.baseURL, "/")+"/chat/completions", bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.GetBody = nil // Without it, net/http cannot resend the request.
	request.Header.Set("Content-Type", "application/json")
	if u.apiKey != "" {
		request.Header.Set("Authorization", "Bearer "+u.apiKey)
	}

	if err := host.fence(); err != nil {
		return err
	}
	// A bare transport follows no redirects, and this one has no connection limit to queue behind.
	response, err := http.DefaultTransport.RoundTrip(request)
	if failed := new(*net.OpError); errors.As(err, failed) && (*failed).Op == "dial" {
		return reject(pb.RejectionReason_REJECTION_REASON_SERVER_ERROR, err.Error())
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
		return rejection(response.StatusCode, string(text), response.Header.Get("Retry-After"))
	}
	return readReply(response.Body, emit)
}

func (u upstream) redact(message string) string {
	if u.apiKey != "" {
		message = strings.ReplaceAll(message, u.apiKey, "[key]")
	}
	return strings.ToValidUTF8(message[:min(len(message), 1000)], "")
}

// rejected is a failure before any content, which the host gets as one `rejected` chunk.
type rejected struct{ *pb.Rejection }

func (r *rejected) Error() string { return r.Message }

func reject(reason pb.RejectionReason, message string) *rejected {
	return &rejected{&pb.Rejection{Reason: reason, Message: message}}
}

func rejection(status int, body, retryAfter string) *rejected {
	r := reject(pb.RejectionReason_REJECTION_REASON_PROVIDER_ERROR, fmt.Sprintf("HTTP %d: %s", status, body))
	switch {
	case strings.Contains(body, "context_length_exceeded") || status == 413:
		r.Reason = pb.RejectionReason_REJECTION_REASON_PROMPT_TOO_LONG
	case status == 429 && !strings.Contains(body, "insufficient_quota"):
		r.Reason = pb.RejectionReason_REJECTION_REASON_RATE_LIMITED
	case status == 503 || status == 529:
		r.Reason = pb.RejectionReason_REJECTION_REASON_OVERLOADED
	case status >= 500 || status == 408:
		r.Reason = pb.RejectionReason_REJECTION_REASON_SERVER_ERROR
	default:
		r.ContentRefused = status == 400
	}
	if seconds, err := strconv.ParseUint(retryAfter, 10, 16); err == nil {
		r.RetryAfterMs = uint32(seconds) * 1000
	}
	return r
}
