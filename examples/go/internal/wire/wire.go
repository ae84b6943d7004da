// Package wire holds the transport that the client and the adapter share.
package wire

import (
	"net/http"
)

var http2 = func() *http.Transport {
	protocols := new(http.Protocols)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Transport{Protocols: protocols}
}()

// Bearer is a connect.HTTPClient that sends this token over HTTP/2, with TLS for https.
type Bearer string

func (token Bearer) Do(request *http.Request) (*http.Response, error) {
	request.Header.Set("Authorization", "Bearer "+string(token))
	return http2.RoundTrip(request)
}
