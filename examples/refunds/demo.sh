#!/bin/sh
# Runs the refunds agent through a pause and an approval. `make demo` builds the two programs and calls this.
# Usage: demo.sh CORDON PAYMENTS_SERVER
set -eu
cordon=$1 server=$2 example=$(dirname "$0")
say() { printf '\n== %s\n' "$*"; }

work=$(mktemp -d)
: >"$work/url"
"$server" -listen 127.0.0.1:0 >"$work/url" 2>"$work/payments.log" &
payments=$!
trap 'kill "$payments" 2>/dev/null; rm -rf "$work"' EXIT
trap 'exit 1' INT TERM
until url=$(grep /v1 "$work/url"); do
	kill -0 "$payments" 2>/dev/null || { cat "$work/payments.log" >&2; exit 1; }
	sleep 0.1
done
address=${url#http://} && address=${address%/v1}
say "A payments API with 400 charges, 9 of them duplicates, is at $url."

if [ -n "${DEMO_MODEL:-}" ]; then
	model=$DEMO_MODEL
elif [ -n "${ANTHROPIC_API_KEY:-}" ]; then
	model=$(sed -n 's/^model: //p' "$example/agent.yaml")
elif [ -n "${OPENAI_API_KEY:-}" ]; then
	model='{provider: openai, name: gpt-5-mini}'
else
	model='{provider: script, script: script.yaml}'
	cp "$example/script.yaml" "$work"
	say "No model is configured, so a script plays its turns. Everything else is real."
	echo "   For a real model, set ANTHROPIC_API_KEY, OPENAI_API_KEY or DEMO_MODEL."
fi
say "The agent is $example/agent.yaml, with the model $model."
{
	sed -e '/^model:/d' -e "s/127.0.0.1:8781/$address/" "$example/agent.yaml"
	printf 'model: %s\n' "$model"
} >"$work/agent.yaml"

unset CORDON_URL CORDON_API_KEY
export CORDON_HOME="$work/home" CORDON_UNSAFE_ALLOW="$address" CORDON_SECRET_PAY_KEY=example-payments-key

say 'cordon run agent.yaml "Refund the duplicate charges."'
status=0
"$cordon" run "$work/agent.yaml" "Refund the duplicate charges." || status=$?
while [ "$status" = 3 ]; do
	if [ -t 0 ] && [ -t 2 ]; then
		say "You left it undecided, so what waits is not sent."
		status=0
		break
	fi
	approval=$("$cordon" approvals | grep -oE '^(apr|bat)_[0-9a-z_.]*' | tail -n 1)
	say "There is no terminal to ask on, so the demo approves: cordon approve $approval"
	status=0
	"$cordon" approve "$approval" --reason "The demo" || status=$?
done

say "What the payments API received:"
cat "$work/payments.log"
exit "$status"
