package connector

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool"
)

// RoutesKey is where a trimmed document keeps its [Routes].
const RoutesKey = "x-cordon-routes"

// Routes lists the operations of the whole document that a call might be taken
// for: "logout" turns GET /user/{name} into GET /user/logout.
type Routes struct {
	Bases []string `json:"bases,omitempty"` // the paths of the document's servers
	List  []Route  `json:"list"`
}

// Route is where a server finds one operation.
type Route struct {
	Method string `json:"method,omitempty"` // empty if it may be any
	Path   string `json:"path"`
	ID     string `json:"id,omitempty"` // empty if the entry leaves it out

	Bases   []string `json:"bases,omitempty"`   // if it has servers of its own
	Slashes []string `json:"slashes,omitempty"` // the parameters that may hold them
}

// bases returns the paths below which a route may be served. An entry's
// base_url sends every operation to one server, in place of the document's.
func (rs Routes) bases(r Route, hasBaseURL bool) []string {
	common := rs.Bases
	if len(common) == 0 {
		common = []string{""}
	}
	switch {
	case len(r.Bases) == 0:
		return common
	case hasBaseURL:
		return slices.Concat(r.Bases, common)
	default:
		return r.Bases
	}
}

// anyBases reports whether test holds for some base of a with some base of b.
func (rs Routes) anyBases(a, b Route, hasBaseURL bool, test func(aBase, bBase string) bool) bool {
	return slices.ContainsFunc(rs.bases(a, hasBaseURL), func(aBase string) bool {
		return slices.ContainsFunc(rs.bases(b, hasBaseURL), func(bBase string) bool { return test(aBase, bBase) })
	})
}

// Colliding returns those others that some arguments might turn a call of a listed route into.
func (rs Routes) Colliding(others []Route) (colliding []Route) {
	shapes := func(r Route) (all []shape) {
		for _, base := range rs.bases(r, true) {
			all = append(all, r.shape(base))
		}
		return all
	}
	own := make([][]shape, len(rs.List))
	for i, called := range rs.List {
		if Placeholder.MatchString(called.Path) {
			own[i] = shapes(called)
		}
	}
	for _, other := range others {
		theirs := shapes(other)
		overlaps := func(s shape) bool { return slices.ContainsFunc(theirs, s.mayOverlap) }
		for i, called := range rs.List {
			samePlace := called.Path == other.Path && slices.Equal(called.Bases, other.Bases)
			if !samePlace && slices.ContainsFunc(own[i], overlaps) {
				colliding = append(colliding, other)
				break
			}
		}
	}
	return colliding
}

// checkRoute refuses a path that belongs to another operation than o. Blank is
// that path with [oneSegment] for each value.
func (o Operation) checkRoute(spec agent.Tool, id, path, blank string) error {
	routes, err := readRoutes(spec.OpenAPI)
	if err != nil {
		return fmt.Errorf("reading the connector's document: %w: the operator must push the agent again", err)
	}
	i := slices.IndexFunc(routes.List, func(r Route) bool { return r.Method == o.Method && r.Path == o.Path })
	if i < 0 {
		return errors.New("the connector's document does not list this operation: the operator must push the agent again")
	}
	called := routes.List[i]
	for _, other := range slices.Delete(slices.Clone(routes.List), i, i+1) {
		// Where neither is more specific, either may answer. That matters if the gate would treat them apart.
		rival := Operation{Method: other.Method, Path: other.Path}
		matters := other.ID == "" || len(spec.Rules) > 0 || len(spec.Fixed) > 0 ||
			o.Effect(spec, id) == tool.Read && rival.Effect(spec, other.ID) != tool.Read

		taken := routes.anyBases(called, other, spec.BaseURL != "", func(ownBase, otherBase string) bool {
			own, theirs := called.shape(ownBase), other.shape(otherBase)
			switch {
			case !theirs.matches(ownBase + path):
				return false
			case theirs.matches(ownBase + blank): // ours is at least as specific
				return matters && other.Method == o.Method && unnamed(ownBase+o.Path) == unnamed(otherBase+other.Path)
			default:
				return matters || own.matches(theirs.blank())
			}
		})
		if taken {
			return fmt.Errorf("the server could take this path for %s, which is another operation: give other values, or call that one if it is among your tools",
				strings.TrimSpace(rival.Route()))
		}
	}
	return nil
}

// readRoutes returns the routes of a stored document. One that was stored
// without them still has the paths of the entry's own operations.
func readRoutes(document []byte) (Routes, error) {
	var stored struct {
		Routes *Routes                               `json:"x-cordon-routes"`
		Paths  map[string]map[string]json.RawMessage `json:"paths"`
	}
	if err := json.Unmarshal(document, &stored); err != nil {
		return Routes{}, err
	}
	if stored.Routes != nil {
		return *stored.Routes, nil
	}
	var routes Routes
	for _, path := range slices.Sorted(maps.Keys(stored.Paths)) {
		for _, key := range slices.Sorted(maps.Keys(stored.Paths[path])) {
			var op struct {
				ID string `json:"operationId"`
			}
			if json.Unmarshal(stored.Paths[path][key], &op) == nil && op.ID != "" {
				routes.List = append(routes.List, Route{Method: strings.ToUpper(key), Path: path, ID: op.ID})
			}
		}
	}
	return routes, nil
}
