// Package takeover tests the option takeover in the rig. Its tests have the build tag fabric.
package takeover
