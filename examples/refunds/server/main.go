// Server is a small payments API, for the refunds example. No money moves.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	apiKey   = "example-payments-key"
	pageSize = 50
)

type charge struct {
	ID       string `json:"id"`
	Customer string `json:"customer"`
	Order    string `json:"order"`
	Amount   int    `json:"amount"`
	Refunded int    `json:"refunded"`
}

type refund struct {
	ID     string `json:"id"`
	Charge string `json:"charge"`
	Amount int    `json:"amount"`
	key    string
}

type payments struct {
	mu      sync.Mutex
	charges []charge
	refunds []refund
}

func (p *payments) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	status, body := http.StatusNotFound, problem("there are only GET /v1/charges and POST /v1/refunds")
	switch route := r.Method + " " + r.URL.Path; {
	case r.Header.Get("Authorization") != "Bearer "+apiKey:
		status, body = http.StatusUnauthorized, problem("wrong API key")
	case route == "GET /v1/charges":
		status, body = p.page(r.URL.Query().Get("page"))
	case route == "POST /v1/refunds":
		status, body = p.refund(r)
	}
	log.Printf("%s %q: %d", r.Method, r.URL.RequestURI(), status)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

func (p *payments) page(number string) (int, any) {
	pages := slices.Collect(slices.Chunk(p.charges, pageSize))
	n, err := strconv.Atoi(cmp.Or(number, "1"))
	if err != nil || n < 1 || n > len(pages) {
		return http.StatusBadRequest, problem(fmt.Sprintf("page must be from 1 to %d", len(pages)))
	}
	return http.StatusOK, map[string]any{"charges": pages[n-1], "has_more": n < len(pages)}
}

func (p *payments) refund(r *http.Request) (int, any) {
	asked := refund{key: r.Header.Get("Idempotency-Key")}
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		return http.StatusBadRequest, problem(err.Error())
	}
	if i := slices.IndexFunc(p.refunds, func(done refund) bool { return done.key == asked.key }); i >= 0 && asked.key != "" {
		return http.StatusOK, p.refunds[i]
	}
	i := slices.IndexFunc(p.charges, func(c charge) bool { return c.ID == asked.Charge })
	if i < 0 {
		return http.StatusNotFound, problem("no such charge")
	}
	if left := p.charges[i].Amount - p.charges[i].Refunded; asked.Amount < 1 || asked.Amount > left {
		return http.StatusConflict, problem(fmt.Sprintf("%d cents of this charge are left to refund", left))
	}
	p.charges[i].Refunded += asked.Amount
	asked.ID = fmt.Sprintf("re_%d", len(p.refunds)+1)
	p.refunds = append(p.refunds, asked)
	log.Printf("refunded %d cents of %s", asked.Amount, asked.Charge)
	return http.StatusCreated, asked
}

func problem(message string) any { return map[string]string{"error": message} }

func main() {
	address := flag.String("listen", "127.0.0.1:8781", "address to listen on")
	count := flag.Int("charges", 400, "how many charges there are, from 5")
	flag.Parse()

	p := &payments{charges: []charge{
		{ID: "ch_1", Customer: "cus_1", Order: "1001", Amount: 1200},
		{ID: "ch_2", Customer: "cus_1", Order: "1001", Amount: 1200},
		{ID: "ch_3", Customer: "cus_2", Order: "1002", Amount: 7450},
		{ID: "ch_4", Customer: "cus_3", Order: "1003", Amount: 18000},
		{ID: "ch_5", Customer: "cus_3", Order: "1003", Amount: 18000},
	}}
	for n := len(p.charges) + 1; n <= *count; n++ {
		c := charge{Customer: fmt.Sprint("cus_", n%97), Order: strconv.Itoa(1000 + n), Amount: 500 + n*7919%390*50}
		if n%57 == 0 {
			c = p.charges[n-2] // charged twice
		}
		c.ID = fmt.Sprint("ch_", n)
		p.charges = append(p.charges, c)
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("http://%s/v1\n", listener.Addr())
	log.Fatal((&http.Server{Handler: p, ReadHeaderTimeout: 10 * time.Second}).Serve(listener))
}
