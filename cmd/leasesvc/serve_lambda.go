package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/aws/aws-lambda-go/lambda"

	"github.com/leasesvc/leasesvc/internal/server/app"
	"github.com/leasesvc/leasesvc/internal/server/lambdahttp"
	"github.com/leasesvc/leasesvc/internal/server/store"
)

// lambdaConnections serves one request: its round, the heartbeat and the poll
// of its wait, and a reload of the keys. Most instances open one or two.
const lambdaConnections = 4

func onLambda() bool { return os.Getenv("AWS_LAMBDA_RUNTIME_API") != "" }

// serveLambda answers invocations until Lambda ends the process. That may be
// frozen after any reply, so the log is written in line. Waiters poll, because
// Postgres would have to keep every notification for a frozen listener.
func serveLambda(ctx context.Context, f *serveFlags, log *slog.Logger) error {
	a, err := openApp(ctx, f, store.Options{MaxConnections: lambdaConnections, NoListen: true}, app.Config{NoBackground: true, Logger: log})
	if err != nil {
		return err
	}
	defer a.Close()
	log.Info("serving Lambda events", "database", a.Database(), "version", buildVersion())
	lambda.Start(lambdahttp.Handler{HTTP: a, Sweep: a.Sweep})
	return nil
}
