<?php

// servers_laravel.php CODE: runs CODE in a Laravel application, with `$customer` at hand. Its database
// is DATABASE_URL, and its queue is on REDIS_URL, under REDIS_PREFIX. Nothing is a stand-in.

declare(strict_types=1);

require __DIR__ . '/laravel_jobs.php';

$app = new Illuminate\Foundation\Application(__DIR__);
$app->instance('config', new Illuminate\Config\Repository([
    'database' => [
        'default' => 'pgsql',
        'connections' => [
            'pgsql' => ['driver' => 'pgsql', 'url' => getenv('DATABASE_URL'), 'charset' => 'utf8', 'schema' => 'public'],
        ],
        'redis' => [
            'client' => 'phpredis',
            'options' => ['prefix' => getenv('REDIS_PREFIX')],
            'default' => ['url' => getenv('REDIS_URL')],
        ],
    ],
    'queue' => [
        'default' => 'redis',
        'connections' => [
            'redis' => ['driver' => 'redis', 'connection' => 'default', 'queue' => 'default', 'retry_after' => 4],
        ],
    ],
]));
Illuminate\Support\Facades\Facade::setFacadeApplication($app);
$app->register(Illuminate\Bus\BusServiceProvider::class);
$app->register(Illuminate\Database\DatabaseServiceProvider::class);
$app->register(Illuminate\Queue\QueueServiceProvider::class);
$app->register(Illuminate\Redis\RedisServiceProvider::class);
$app->boot();

$customer = (new App\Models\Customer())->forceFill(['id' => 7]);
eval('use App\Jobs\{Carry, SendInvoice}; use Illuminate\Support\Facades\{DB, Queue};' . $argv[1]);
