<?php

// Dispatches jobs through Laravel's own bus and SQS queue, and prints a JSON object that holds
// the SendMessage parameters of each. Only the AWS client is a stand-in: Debian has no package of it.

declare(strict_types=1);

namespace {
    require __DIR__ . '/laravel_jobs.php';
}

namespace Aws\Sqs {
    final class SqsClient
    {
        /** @var array<string, mixed> */
        public array $last = [];

        /** @param array<string, mixed> $parameters */
        public function sendMessage(array $parameters): \Illuminate\Support\Collection
        {
            $this->last = $parameters;
            return collect(['MessageId' => 'sent']);
        }
    }
}

namespace {
    use App\Jobs\{Carry, Confidential, Currency, SendInvoice};
    use Illuminate\Contracts;

    $app = Illuminate\Container\Container::getInstance();
    $client = new Aws\Sqs\SqsClient();
    $queue = new Illuminate\Queue\SqsQueue($client, 'default');
    $queue->setContainer($app);
    $app->instance(Contracts\Bus\Dispatcher::class, new Illuminate\Bus\Dispatcher($app, fn () => $queue));
    $app->instance(Contracts\Encryption\Encrypter::class, new Illuminate\Encryption\Encrypter(random_bytes(16)));

    $customer = (new App\Models\Customer())->forceFill(['id' => 7]);
    $date = Illuminate\Support\Carbon::parse('2030-01-31 09:00', 'UTC');
    $dispatches = [
        'invoice' => fn () => SendInvoice::dispatch($customer)->onConnection('sqs')->onQueue('shop-default'),
        'string' => fn () => $queue->push('App\Jobs\Ping@fire', ['host' => 'é']),
        'envelope' => fn () => $queue->pushRaw(json_encode(['job' => 'send-invoice', 'payload' => ['customer' => 7]])),
        'plain' => fn () => Carry::dispatch(1),
        'objects' => fn () => Carry::dispatch([$date, collect([1, 2])])->delay(now()->addSeconds(2)),
        'encrypted' => fn () => Confidential::dispatch(),
        'closure' => fn () => dispatch(function (): void {
        }),
        'chain' => fn () => Carry::dispatch(1)->chain([new Carry(2)]),
        'batch' => fn () => dispatch((new Carry(1))->withBatchId('b')),
        'twice' => fn () => Carry::dispatch([Currency::Euro, Currency::Euro]),
    ];
    $sent = [];
    foreach ($dispatches as $name => $dispatch) {
        $dispatch();
        $sent[$name] = array_diff_key($client->last, ['QueueUrl' => null]);
    }
    echo json_encode($sent, JSON_THROW_ON_ERROR), "\n";
}
