<?php

// Dispatches jobs through Laravel's own bus and SQS queue, and prints a JSON object that holds
// the SendMessage parameters of each. Only the AWS client is a stand-in: Debian has no package of it.

declare(strict_types=1);

namespace {
    require 'Illuminate/autoload.php';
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

namespace App\Models {
    final class Customer extends \Illuminate\Database\Eloquent\Model
    {
    }
}

namespace App\Jobs {
    use App\Models\Customer;
    use Illuminate\Bus\{Batchable, Queueable};
    use Illuminate\Contracts\Queue\{ShouldBeEncrypted, ShouldQueue};
    use Illuminate\Foundation\Bus\Dispatchable;
    use Illuminate\Queue\{InteractsWithQueue, SerializesModels};

    enum Currency: string
    {
        case Euro = 'EUR';
    }

    final class Address
    {
        public function __construct(public string $city, private ?string $floor)
        {
        }
    }

    final class SendInvoice implements ShouldQueue
    {
        use Dispatchable, InteractsWithQueue, Queueable, SerializesModels;

        public string $note = 'Grüße, 世界 🎉 ";}';
        public Currency $currency = Currency::Euro;
        protected float $total = 19.99;
        private int $number = PHP_INT_MAX;
        /** @var array<string, mixed> */
        private array $details;

        public function __construct(public Customer $customer)
        {
            $this->details = [
                'lines' => [['sku' => 'a', 'gift' => true], []],
                'sparse' => [3 => 'c'],
                'address' => new Address('Zürich', null),
            ];
        }
    }

    final class Carry implements ShouldQueue
    {
        use Batchable, Dispatchable, Queueable;

        public function __construct(public mixed $value)
        {
        }
    }

    final class Confidential implements ShouldBeEncrypted, ShouldQueue
    {
        use Dispatchable, Queueable;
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
