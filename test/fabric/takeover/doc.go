// Package takeover tests the Corefile's takeover in the rig. Its tests have the build tag fabric.
package takeover
