// Adapter is a Fenceline model adapter for an OpenAI-compatible Chat Completions server.
package main

import (
	"crypto/subtle"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"

	"connectrpc.com/connect"
	"example.com/fenceline/gen/fenceline/v1/fencelinev1connect"
)

func main() {
	model := flag.String("model", "", "the upstream's name for the model")
	host := flag.String("host", "127.0.0.1", "the address to listen on")
	port := flag.String("port", "7500", "the port to listen on")
	flag.Parse()
	log.SetFlags(0)
	token, baseURL := os.Getenv("FENCELINE_ADAPTER_TOKEN"), os.Getenv("OPENAI_BASE_URL")
	if *model == "" || token == "" || baseURL == "" {
		log.Fatal("Set --model, FENCELINE_ADAPTER_TOKEN and OPENAI_BASE_URL")
	}

	service := &adapter{
		upstream: upstream{model: *model, baseURL: baseURL, apiKey: os.Getenv("OPENAI_API_KEY")},
		flights:  map[string]*flight{},
	}
	_, handler := fencelinev1connect.NewModelServiceHandler(service, connect.WithReadMaxBytes(256<<20))
	server := &http.Server{Handler: requireToken(token, handler), Protocols: new(http.Protocols)}
	server.Protocols.SetUnencryptedHTTP2(true)
	listener, err := net.Listen("tcp", net.JoinHostPort(*host, *port))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("The adapter is listening on http://%s\n", listener.Addr())
	log.Fatal(server.Serve(listener))
}

func requireToken(token string, next http.Handler) http.Handler {
	refusals := connect.NewErrorWriter()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			refusals.Write(w, r, connect.NewError(connect.CodeUnauthenticated, errors.New("the bearer token is missing or wrong")))
			return
		}
		next.ServeHTTP(w, r)
	})
}
