// Package ibsim measures the SA client against a real OpenSM that manages 2,500
// adapters on ibsim, a simulator of management traffic. It needs Debian's
// ibsim-utils and opensm, and no privileges:
//
//	go test -run '^$' -bench . -benchtime 1x ./test/ibsim
package ibsim
