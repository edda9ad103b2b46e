<?php

// laravel.php PORT fill COUNT [URL]   adds COUNT jobs; with URL, job n GETs URL/n
// laravel.php PORT work               runs jobs until SIGTERM, then prints what it ran
//
// This is the worker behind `artisan queue:work`, with no application booted around it.

declare(strict_types=1);

use Illuminate\Bus\Dispatcher as Bus;
use Illuminate\Container\Container;
use Illuminate\Contracts;
use Illuminate\Events\Dispatcher as Events;
use Illuminate\Queue\Capsule\Manager as Capsule;
use Illuminate\Queue\Events\Looping;
use Illuminate\Queue\Worker;
use Illuminate\Queue\WorkerOptions;
use Illuminate\Redis\RedisManager;

require 'Illuminate/autoload.php';
require 'GuzzleHttp/autoload.php';

final class Drill implements Contracts\Queue\ShouldQueue
{
    /** @var array{ran: int, first_ns: float, last_ns: float} */
    public static array $tally = ['ran' => 0, 'first_ns' => 0.0, 'last_ns' => 0.0];
    private static ?GuzzleHttp\Client $http = null;

    public function __construct(private ?string $url)
    {
    }

    public function handle(): void
    {
        self::$tally['first_ns'] = self::$tally['first_ns'] ?: microtime(true) * 1e9;
        if ($this->url !== null) {
            (self::$http ??= new GuzzleHttp\Client())->get($this->url);
        }
        self::$tally['ran']++;
        self::$tally['last_ns'] = microtime(true) * 1e9;
    }
}

final class Reporter implements Contracts\Debug\ExceptionHandler
{
    public function report(Throwable $e): void
    {
        fwrite(STDERR, "$e\n");
        exit(1);
    }

    public function shouldReport(Throwable $e): bool
    {
        return true;
    }

    public function render(mixed $request, Throwable $e): never
    {
        throw $e;
    }

    public function renderForConsole(mixed $output, Throwable $e): never
    {
        throw $e;
    }
}

$app = new Container();
$events = new Events($app);
$servers = ['default' => ['host' => '127.0.0.1', 'port' => (int) $argv[1]]];
$app->instance('redis', new RedisManager($app, 'phpredis', $servers));
$app->instance('events', $events);
$app->instance(Contracts\Container\Container::class, $app);
$app->instance(Contracts\Events\Dispatcher::class, $events);
$app->instance(Contracts\Bus\Dispatcher::class, new Bus($app));
$capsule = new Capsule($app);
$capsule->addConnection(['driver' => 'redis', 'queue' => 'default', 'retry_after' => 90]);

if ($argv[2] === 'fill') {
    $queue = $capsule->getConnection();
    for ($n = 0; $n < (int) $argv[3]; $n++) {
        $queue->push(new Drill(isset($argv[4]) ? "$argv[4]/$n" : null));
    }
} else {
    $worker = new Worker($capsule->getQueueManager(), $events, new Reporter(), fn (): bool => false);
    // By its first loop, the worker handles signals.
    $events->listen(Looping::class, function () use ($events): void {
        fwrite(STDERR, "ready\n");
        $events->forget(Looping::class);
    });
    $worker->daemon('default', 'default', new WorkerOptions(sleep: 1));
    echo json_encode(Drill::$tally), "\n";
}
