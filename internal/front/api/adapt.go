package api

import (
	"context"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
)

// These make handlers of the service's operations, by what each one takes.

func plain[T any](operation func(*service.Service, context.Context, service.Caller) (T, error)) handler {
	return func(s *service.Service, r request) (any, error) { return operation(s, r.Context(), r.caller) }
}

func byID[T any](operation func(*service.Service, context.Context, service.Caller, string) (T, error)) handler {
	return func(s *service.Service, r request) (any, error) {
		return operation(s, r.Context(), r.caller, r.PathValue("id"))
	}
}

func byCall[T any](operation func(*service.Service, context.Context, service.Caller, string, string) (T, error)) handler {
	return func(s *service.Service, r request) (any, error) {
		return operation(s, r.Context(), r.caller, r.PathValue("id"), r.PathValue("call"))
	}
}

func removing(operation func(*service.Service, context.Context, service.Caller, string) error) handler {
	return func(s *service.Service, r request) (any, error) {
		return nil, operation(s, r.Context(), r.caller, r.PathValue("name"))
	}
}

func listing[T any](list func(*service.Service, context.Context, service.Caller, service.Filter) (T, error)) handler {
	return func(s *service.Service, r request) (any, error) {
		limit, err := r.number("limit")
		if err != nil {
			return nil, err
		}
		query := r.URL.Query()
		batches := query.Get("batches")
		if batches != "" && batches != "true" && batches != "false" {
			return nil, badRequest("batches is %.80q: it must be true or false", batches)
		}
		return list(s, r.Context(), r.caller, service.Filter{Batches: batches == "true", Agent: query.Get("agent"), Status: run.Status(query.Get("status")), Cursor: query.Get("cursor"), Limit: limit})
	}
}

func withBody[T any](serve func(*service.Service, request, T) (any, error)) handler {
	return func(s *service.Service, r request) (any, error) {
		var body T
		data, err := r.body()
		if err == nil {
			err = decode(data, &body)
		}
		if err != nil {
			return nil, err
		}
		return serve(s, r, body)
	}
}
